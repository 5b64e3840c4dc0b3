"""MLflow's model registry. Unlike tracking, it runs in this process, and its failures are the job's."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from corpusmill.base.errors import ModelError
from corpusmill.base.secrets import without_secrets
from corpusmill.base.settings import Settings, option
from corpusmill.pipeline import pyfunc
from corpusmill.pipeline.mlflow_writer import experiment_id, open_client, unless_there
from corpusmill.pipeline.tracking import MLFLOW_DEFAULTS, Tracking

if TYPE_CHECKING:
    from corpusmill.base.model import Model

_IDENTITY = "corpusmill.identity"


class Registration(Settings):
    """Register a model in MLflow. The same model again keeps its version."""

    kind: ClassVar[str] = "register"

    name: str = option("", "The registered model's name.", min_length=1, validate_default=True)
    alias: str | None = option(None, "Point this alias at the version, for models:/NAME@ALIAS.")


def is_registered(name: Any) -> bool:
    return isinstance(name, str) and name.startswith(("models:/", "runs:/"))


@contextlib.contextmanager
def _client(tracking: Tracking, action: str) -> Iterator[Any]:
    for name, value in MLFLOW_DEFAULTS.items():
        os.environ.setdefault(name, value)
    uri = tracking.uri
    import mlflow

    # Its artifact stores look only at the global setting.
    before = os.environ.get("MLFLOW_TRACKING_URI"), mlflow.is_tracking_uri_set() and mlflow.get_tracking_uri()
    mlflow.set_tracking_uri(uri)
    try:
        yield open_client()
    except mlflow.MlflowException as error:
        # Before it is cut, since a password without its @ would not be recognised.
        said = without_secrets(" ".join(error.message.split()))
        raise ModelError(without_secrets(f"MLflow at {uri} cannot {action}: {said:.300}")) from None
    finally:
        mlflow.set_tracking_uri(None if before[0] else before[1] or None)
        os.environ.update({"MLFLOW_TRACKING_URI": before[0]} if before[0] else {})


def load(folder: str | os.PathLike[str], tracking: Tracking | None = None) -> Any:
    """Open a model folder, the model in a job's OUTPUT, or `models:/name@alias`. Arrays are memory-mapped."""
    from corpusmill.base import model_folders

    if not is_registered(folder):
        return model_folders.load(folder)
    with _client(tracking or Tracking(), f"find {folder}"), tempfile.TemporaryDirectory() as scratch:
        from mlflow.artifacts import download_artifacts

        copy = Path(download_artifacts(folder, dst_path=scratch), pyfunc.DATA)
        if not copy.exists():
            raise ModelError(f"{folder} is not a model of corpusmill.")
        return model_folders.load(copy)


def register(model: Model, settings: Registration, tracking: Tracking) -> int:
    """Returns the version."""
    if not model.is_encoder:
        raise ModelError(f"A {model.settings.kind} model does not encode documents, so it cannot be registered.")
    with _client(tracking, f"register {settings.name}") as client:
        with unless_there():
            client.create_registered_model(settings.name)
        same = client.search_model_versions(f"tags.`{_IDENTITY}` = '{model.identity}'")
        version = next((each for each in same if each.name == settings.name), None)
        if version is None:
            run = client.create_run(experiment_id(client, tracking.experiment_name), run_name=settings.name).info
            with tempfile.TemporaryDirectory(prefix="corpusmill-") as scratch:
                model.save(folder := Path(scratch, "model"))
                pyfunc.log(client, run.run_id, folder, pyfunc.describe(model))
            client.set_terminated(run.run_id)
            tags = {_IDENTITY: model.identity}
            version = client.create_model_version(settings.name, f"{run.artifact_uri}/model", run.run_id, tags)
        if settings.alias:
            client.set_registered_model_alias(settings.name, settings.alias, version.version)
        return int(version.version)
