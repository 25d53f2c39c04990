from collections import Counter

import numpy as np
import pytest

from edgeguard.labels import LabelRegistry, LabelSpec
from tools.training.audio.recipe import DEFAULT_RECIPE_PATH, MixerSettings, load_recipe
from tools.training.audio.sampling import ClipSampler, get_clip_key
from tools.training.audio.scene_mixer import SCENE_SAMPLES, SceneMixer, Target


def create_mixer(clips, specs, **settings):
    sampler = ClipSampler(clips, LabelRegistry(specs), {}, {})
    return SceneMixer(sampler, MixerSettings(**settings), np.random.default_rng(0))


def test_mixer_gives_finite_scenes_with_positives_for_every_label_of_the_recipe(make_clip, recipe_registry):
    clips = [make_clip(label, label) for label in (*recipe_registry.model_labels, "door", "room")]
    mixer = create_mixer(clips, list(recipe_registry.values()), positive_fraction=1.0, background_probability=0.1)
    scenes = [mixer.mix_scene() for _ in range(80)]
    assert all(scene.samples.shape == (SCENE_SAMPLES,) and np.abs(scene.samples).max() <= 1 for scene in scenes)
    assert (np.max([scene.targets for scene in scenes], axis=(0, 1)) >= Target.WEAK_POSITIVE).all()


def test_mixer_draws_a_new_label_by_its_manifest_entry_alone(make_clip):
    specs = [LabelSpec("kettle", trained=True), LabelSpec("gong", trained=True, training_weight=0)]
    clips = [make_clip(label, label) for label in ("kettle", "gong", "door")]
    mixer = create_mixer(clips, specs, positive_fraction=0.5)
    max_targets = np.max([mixer.mix_scene().targets for _ in range(5)], axis=(0, 1))
    # The gong occurs only as background, where it is neither a positive nor a negative.
    assert max_targets.tolist() == [Target.POSITIVE, Target.IGNORED]


def test_mixer_names_a_label_that_has_no_clip(make_clip):
    with pytest.raises(ValueError, match="no training clip for kettle"):
        create_mixer([make_clip("door")], [LabelSpec("kettle", trained=True)])


def test_sampler_weights_negatives_and_never_draws_a_default_label_as_one(make_clip, recipe_registry):
    clips = [make_clip(label, label) for label in ("door", "drilling", "music", "gunshot")]
    sampler = ClipSampler(clips, recipe_registry, {"drilling": 3}, {get_clip_key(clips[2]): 6})
    random = np.random.default_rng(0)
    counts = Counter(sampler.draw_clip(None, random).recording.label for _ in range(2000))
    assert counts == pytest.approx({"door": 200, "drilling": 600, "music": 1200}, abs=60)


def test_recipe_with_an_unknown_key_is_refused(tmp_path):
    (tmp_path / "recipe.toml").write_text("epochs = 3\n" + DEFAULT_RECIPE_PATH.read_text())
    with pytest.raises(SystemExit, match="unknown field `epochs`"):
        load_recipe(tmp_path / "recipe.toml")
