"""Filling `box-sam`'s network with the weights of SAM 2.1 tiny, as transformers names them."""

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from boxseg.models.networks.hiera import POSITION_CELLS
from boxseg.models.pretrained import model_folder
from boxseg.structures.errors import BoxsegError

_TRUNK, _NECK, _DECODER = "vision_encoder.backbone", "vision_encoder.neck.convs", "mask_decoder"
_BLOCKS = ("stage1", "down1", "stage2", "down2", *(f"stage3.{index}" for index in range(6)))
_IN_BLOCK = {
    "attention_norm": "layer_norm1",
    "out": "attn.proj",
    "mlp_norm": "layer_norm2",
    "mlp.0": "mlp.proj_in",
    "mlp.2": "mlp.proj_out",
}
_IN_ATTENTION = {"query": "q_proj", "key": "k_proj", "value": "v_proj", "out": "o_proj"}
_ATTENTIONS = {
    "among_tokens": "self_attn",
    "to_image": "cross_attn_token_to_image",
    "to_tokens": "cross_attn_image_to_token",
}
Layer = tuple[Tensor, Tensor]
"""A weight and a bias."""


def _renamed_layers() -> dict[str, str]:
    """Our name of each layer that is taken as it is, and SAM's."""
    names = {
        "encoder.stem.patches": f"{_TRUNK}.patch_embed.projection",
        "encoder.down1.shortcut": f"{_TRUNK}.blocks.1.proj",
        "encoder.down2.shortcut": f"{_TRUNK}.blocks.3.proj",
        "neck.shortcut.0": f"{_TRUNK}.blocks.10.layer_norm1",
        "neck.shortcut.1": f"{_TRUNK}.blocks.10.proj",
        "neck.coarsest": f"{_NECK}.0",
        "transformer.norm": f"{_DECODER}.transformer.layer_norm_final_attn",
        "upscaler.norm": f"{_DECODER}.upscale_layer_norm",
        "mask_weights.0": f"{_DECODER}.output_hypernetworks_mlps.0.proj_in",
        "mask_weights.2": f"{_DECODER}.output_hypernetworks_mlps.0.layers.0",
        "mask_weights.4": f"{_DECODER}.output_hypernetworks_mlps.0.proj_out",
    }
    for index, block in enumerate(_BLOCKS):
        names |= {f"encoder.{block}.{own}": f"{_TRUNK}.blocks.{index}.{sam}" for own, sam in _IN_BLOCK.items()}
    attentions = {"transformer.to_image": f"{_DECODER}.transformer.final_attn_token_to_image"}
    for index in range(2):
        own, sam = f"transformer.blocks.{index}", f"{_DECODER}.transformer.layers.{index}"
        attentions |= {f"{own}.{ours}": f"{sam}.{theirs}" for ours, theirs in _ATTENTIONS.items()}
        names |= {f"{own}.norms.{k}": f"{sam}.layer_norm{k + 1}" for k in range(4)}
        names |= {f"{own}.mlp.0": f"{sam}.mlp.proj_in", f"{own}.mlp.2": f"{sam}.mlp.proj_out"}
    for own, sam in attentions.items():
        names |= {f"{own}.{ours}": f"{sam}.{theirs}" for ours, theirs in _IN_ATTENTION.items()}
    return names


def _converted(sam: dict[str, Tensor]) -> dict[str, Tensor]:
    def layer(name: str) -> Layer:
        """A 1×1 convolution comes as a linear layer."""
        return sam[f"{name}.weight"].squeeze((-2, -1) if sam[f"{name}.weight"].ndim == 4 else ()), sam[f"{name}.bias"]

    def chained(first: Layer, second: Layer) -> Layer:
        return second[0] @ first[0], second[0] @ first[1] + second[1]

    def untransposed(name: str) -> Layer:
        """A 2×2 transposed convolution, as a linear layer that gives all four quarters of a cell."""
        weight, bias = layer(name)
        return weight.permute(2, 3, 1, 0).flatten(0, 2), bias.repeat(4)

    layers = {own: layer(name) for own, name in _renamed_layers().items()}
    for index, block in enumerate(_BLOCKS):
        weights, biases = (each.chunk(3) for each in layer(f"{_TRUNK}.blocks.{index}.attn.qkv"))
        for part, weight, bias in zip(("query", "key", "value"), weights, biases, strict=True):
            layers[f"encoder.{block}.{part}"] = weight, bias
    weight, bias = layer(f"{_NECK}.1")
    constants = sam["no_memory_embedding"].flatten() + sam["prompt_encoder.no_mask_embed.weight"].flatten()
    layers |= {
        "neck.coarse": (weight, bias + constants),
        "neck.middle": chained(layer(f"{_NECK}.2"), layer(f"{_DECODER}.conv_s1")),
        "neck.fine": chained(layer(f"{_NECK}.3"), layer(f"{_DECODER}.conv_s0")),
        "upscaler.to_middle": untransposed(f"{_DECODER}.upscale_conv1"),
        "upscaler.to_fine": untransposed(f"{_DECODER}.upscale_conv2"),
    }
    tokens = [f"{_DECODER}.{name}" for name in ("obj_score_token", "iou_token", "mask_tokens")]
    return {
        **{f"{name}.weight": weight for name, (weight, _) in layers.items()},
        **{f"{name}.bias": bias for name, (_, bias) in layers.items()},
        "encoder.stem.crop_positions": F.interpolate(sam[f"{_TRUNK}.pos_embed"], POSITION_CELLS, mode="bicubic"),
        "encoder.stem.window_positions": sam[f"{_TRUNK}.pos_embed_window"],
        "transformer.frequencies": sam["shared_image_embedding.positional_embedding"],
        "transformer.kinds.weight": sam["prompt_encoder.point_embed.weight"],
        "transformer.tokens": torch.cat([sam[f"{n}.weight"] for n in (*tokens, "prompt_encoder.not_a_point_embed")]),
    }


def load_sam(network: nn.Module, name: str) -> None:
    """`name` is SAM 2.1 tiny on the hub, or a folder that holds it. The layers that SAM lacks stay as they are."""
    try:
        weights = _converted(load_file(model_folder(name) / "model.safetensors"))
        network.load_state_dict(network.state_dict() | weights)
    except (FileNotFoundError, KeyError, RuntimeError) as error:
        raise BoxsegError(f"{name}: is not SAM 2.1 tiny ({str(error).splitlines()[0]})") from error
