"""Prompts at the terminal for the answers that the flags did not give."""

import getpass
import socket
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from .answers import HOUSEHOLD_LABELS, Answers
from .machine import InstallError


def prompt_for_broker(answers: Answers) -> Answers:
    prompt = "MQTT broker, as host or host:port (Enter for none): "
    answers = _fill_answer(answers, "broker", partial(_read_line, prompt))
    if answers.broker:
        answers = _fill_answer(answers, "username", partial(_read_line, "User name on the broker (Enter for none): "))
    if answers.username:
        answers = _fill_answer(answers, "password", partial(getpass.getpass, "Password (not shown): "))
    return answers


def prompt_for_place(answers: Answers, list_microphones: Callable[[], Sequence[str]]) -> Answers:
    prompt = f"Name of this place, such as Hallway (Enter for {socket.gethostname()}): "
    answers = _fill_answer(answers, "place", partial(_read_line, prompt))
    return _fill_answer(answers, "microphone", lambda: _choose_microphone(list_microphones()))


def prompt_for_notification_url(answers: Answers) -> Answers:
    """With a broker, Home Assistant or another subscriber sends the notifications."""
    if answers.broker:
        return answers
    prompt = "Notification URL, such as ntfys://ntfy.sh/YOUR-SECRET-TOPIC or a webhook (Enter for none): "
    return _fill_answer(answers, "notification_url", partial(_read_line, prompt))


def prompt_for_sounds(answers: Answers) -> Answers:
    return _fill_answer(answers, "sounds", _choose_household_labels)


def _choose_household_labels() -> str:
    labels_by_number = _print_menu(HOUSEHOLD_LABELS)
    choice = _read_line("Household sounds to detect as well: numbers, such as 1 2, or all (Enter for none): ").lower()
    words = HOUSEHOLD_LABELS if choice == "all" else [] if choice == "none" else choice.replace(",", " ").split()
    labels = [labels_by_number.get(word, word) for word in words]
    if not set(labels) <= set(HOUSEHOLD_LABELS):
        raise InstallError(f"Enter numbers from 1 to {len(HOUSEHOLD_LABELS)}, separated by spaces.")
    return ",".join(labels)


def _print_menu(names: Sequence[str]) -> dict[str, str]:
    """Print `names` as a numbered list, and return them by number."""
    names_by_number = {str(number): name for number, name in enumerate(names, start=1)}
    for number, name in names_by_number.items():
        print(f"  {number}  {name}")
    return names_by_number


def _choose_microphone(names: Sequence[str]) -> str:
    if not (names_by_number := _print_menu(names)):
        print("  No microphone is plugged in.")
    choice = _read_line("Microphone: a number, part of a name, or an rtsp:// URL (Enter for the default one): ")
    if choice.isdecimal() and choice not in names_by_number:
        raise InstallError("That number is not in the list.")
    return names_by_number.get(choice, choice)


def _fill_answer(answers: Answers, field_name: str, read_value: Callable[[], str]) -> Answers:
    """Call `read_value` until it gives a valid value for `field_name`, unless that field is already set."""
    while getattr(answers, field_name) is None:
        try:
            answers = replace(answers, **{field_name: read_value()})
        except InstallError as error:
            print(error)
    return answers


def _read_line(prompt: str) -> str:
    return input(prompt).strip()
