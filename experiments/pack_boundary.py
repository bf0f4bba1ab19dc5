"""Turn a run of the recipe `boundary-bsds` into the weights that ship.

python -m boxseg.experiments.pack_boundary RUN models/weights/boundary.safetensors
"""

import sys
from pathlib import Path

from boxseg.models.model_file import load_model, save_model

if __name__ == "__main__":
    run, out = map(Path, sys.argv[1:])
    description, weights = load_model(run, "boundary")
    # Half precision halves the file. Variances can be too small for it, so vectors stay as they are.
    save_model(out, description, {key: value.half() if value.ndim > 1 else value for key, value in weights.items()})
