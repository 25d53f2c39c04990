import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from edgeguard.errors import ModelError
from edgeguard.inference.download import HUGGING_FACE_URL, MODEL_DIRECTORY_ENV_VAR, ModelFile, fetch_model, find_model
from tools.testing.polling import find_free_port

CONTENT = b"weights" * 100


@pytest.fixture
def served_path(tmp_path):
    (tmp_path / "served").write_bytes(CONTENT)
    return tmp_path / "served"


@pytest.fixture
def model_file(served_path, monkeypatch):
    monkeypatch.delenv(MODEL_DIRECTORY_ENV_VAR, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served_path.parent)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}/served"
        yield ModelFile("model.onnx", (url,), len(CONTENT), hashlib.sha256(CONTENT).hexdigest())
        server.shutdown()


def test_model_is_downloaded_once_and_again_only_if_corrupt(model_file, served_path, tmp_path):
    fetch_model(model_file, tmp_path / "cache").write_bytes(CONTENT[::-1])
    assert fetch_model(model_file, tmp_path / "cache").read_bytes() == CONTENT
    served_path.unlink()
    assert [fetch_model(model_file, tmp_path / "cache")] == list((tmp_path / "cache").iterdir())


@pytest.mark.parametrize("content", [CONTENT[:-1], CONTENT[::-1], CONTENT * 1000], ids=["truncated", "changed", "long"])
def test_download_with_wrong_checksum_is_discarded(model_file, served_path, tmp_path, content):
    served_path.write_bytes(content)
    with pytest.raises(ModelError, match="not the expected file"):
        fetch_model(model_file, tmp_path / "cache")
    assert list((tmp_path / "cache").iterdir()) == []


def test_failed_download_error_explains_manual_download(model_file, tmp_path):
    for url in (model_file.urls[0] + "-gone", f"http://127.0.0.1:{find_free_port()}/"):
        with pytest.raises(ModelError, match=f"cannot download model.onnx.*{MODEL_DIRECTORY_ENV_VAR}"):
            fetch_model(replace(model_file, urls=(url,)), tmp_path / "cache")


def test_unwritable_cache_directory_is_named_in_the_error(model_file, served_path):
    with pytest.raises(ModelError, match=f"cannot use {served_path}"):
        fetch_model(model_file, served_path / "cache")


def test_user_model_directory_has_priority_and_is_verified_but_not_modified(model_file, tmp_path, monkeypatch):
    monkeypatch.setenv(MODEL_DIRECTORY_ENV_VAR, str(tmp_path))
    (user_path := tmp_path / "model.onnx").write_bytes(CONTENT)
    assert fetch_model(model_file, tmp_path / "cache") == user_path
    user_path.write_bytes(b"other")
    with pytest.raises(ModelError, match=model_file.sha256):
        fetch_model(model_file, tmp_path / "cache")
    assert user_path.read_bytes() == b"other" and not (tmp_path / "cache").exists()


def test_state_directory_created_by_download_is_private(model_file, tmp_path):
    fetch_model(model_file, tmp_path / "state/models")
    assert (tmp_path / "state").stat().st_mode & 0o077 == 0


def test_download_tries_next_url_after_error_or_wrong_content(model_file, served_path, tmp_path):
    served_path.with_name("served-wrong").write_bytes(CONTENT[::-1])
    [url] = model_file.urls
    path = fetch_model(replace(model_file, urls=(f"{url}-gone", f"{url}-wrong", url)), tmp_path / "cache")
    assert path.read_bytes() == CONTENT


def test_hf_endpoint_replaces_hugging_face_host(model_file, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", model_file.urls[0].removesuffix("served"))
    path = fetch_model(replace(model_file, urls=(f"{HUGGING_FACE_URL}/served",)), tmp_path / "cache")
    assert path.read_bytes() == CONTENT


@pytest.mark.parametrize("endpoint", ["secret", "http://user:secret@127.0.0.1"])
def test_invalid_hf_endpoint_is_reported_without_its_value(model_file, tmp_path, monkeypatch, endpoint):
    monkeypatch.setenv("HF_ENDPOINT", endpoint)
    with pytest.raises(ModelError, match="HF_ENDPOINT is not a valid URL") as error:
        fetch_model(replace(model_file, urls=(f"{HUGGING_FACE_URL}/served",)), tmp_path / "cache")
    assert "secret" not in str(error.value)


def test_find_model_neither_downloads_nor_creates_a_directory(model_file, tmp_path):
    assert find_model(model_file, tmp_path / "state/models") is None
    assert not (tmp_path / "state").exists()
