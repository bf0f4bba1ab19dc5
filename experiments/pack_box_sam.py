"""Turn a run of the recipe `box-sam` or `box-sam-fast` into the weights that ship.

python -m boxseg.experiments.pack_box_sam RUN... models/weights/box-sam.safetensors

Several runs, each of which went on from the one before, are averaged (Wortsman et al., 2022).
"""

import sys
from pathlib import Path

import numpy as np

from boxseg.models.model_file import save_model
from boxseg.models.prompted_file import PromptedModel, quantised

if __name__ == "__main__":
    *runs, out = map(Path, sys.argv[1:])
    model, *others = map(PromptedModel.read, runs)
    averaged = {
        name: np.mean([values, *(other.weights[name] for other in others)], 0).astype(values.dtype)
        for name, values in model.weights.items()
    }
    weights = quantised(averaged)
    # Convolutions are halved. Variances can be too small for that, so vectors stay as they are.
    halved = {name: values.astype(np.float16) for name, values in weights.items() if values.ndim == 4}
    save_model(out, model.card.describe(), weights | halved)
