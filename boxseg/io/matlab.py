"""MATLAB files, in which BSDS500, SBD and MCG are published."""

from pathlib import Path
from typing import Any

from boxseg.structures.errors import BoxsegError


def read_mat(path: Path, *variables: str) -> list[Any]:
    """The named variables, with structs as dicts."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        content = loadmat(str(path), simplify_cells=True)
        return [content[name] for name in variables]
    except KeyError as error:
        raise BoxsegError(f"{path}: has no variable {error}") from error
    except (MatReadError, NotImplementedError, OSError, TypeError, ValueError) as error:
        raise BoxsegError(f"{path}: cannot be read as a MATLAB file (version 7 or earlier): {error}") from error
