"""The real configs, composed in process."""

from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from jepa_memory.files import bundled
from jepa_memory.training.recipe import Recipe


def settings(name, *overrides):
    with initialize_config_dir(str(bundled("configs").absolute()), version_base="1.3"):
        values = OmegaConf.to_container(compose(name, list(overrides)), resolve=True)
    return values | {"overrides": list(overrides), "sweep": False}


def recipe(*overrides):
    return Recipe.model_validate(settings("train", *overrides))
