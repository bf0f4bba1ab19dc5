"""Turn a run of the recipe `box-sam` or `box-sam-fast` into the weights that ship.

python -m boxseg.experiments.pack_box_sam RUN models/weights/box-sam.safetensors
"""

import sys
from pathlib import Path

import numpy as np

from boxseg.models.model_file import save_model
from boxseg.models.prompted_file import PromptedModel, quantised

if __name__ == "__main__":
    run, out = map(Path, sys.argv[1:])
    model = PromptedModel.read(run)
    weights = quantised(model.weights)
    # Convolutions are halved. Variances can be too small for that, so vectors stay as they are.
    halved = {name: values.astype(np.float16) for name, values in weights.items() if values.ndim == 4}
    save_model(out, model.card.describe(), weights | halved)
