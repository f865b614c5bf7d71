"""The commands train and evaluate, which hand their arguments to Hydra."""

import sys

import typer

TO_HYDRA = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


def train(context: typer.Context) -> None:
    """Train a checkpoint, or sweep with -m."""
    from jepa_memory.experiments import entry

    sys.argv = [context.command_path, *context.args]
    entry.train()


def evaluate(context: typer.Context) -> None:
    """Compare the retrievers on held-out users."""
    from jepa_memory.experiments import entry

    sys.argv = [context.command_path, *context.args]
    entry.evaluate()
