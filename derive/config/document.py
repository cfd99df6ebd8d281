"""The options of `steps config.json`, and the steps.json that they give."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast, get_args

from ...basics.dtypes import BITS, canonical_dtype
from ...basics.errors import InputError, suggestion
from ...basics.files import parse_json, read_text
from ...basics.mesh import parse_mesh
from ...basics.validation import keyword
from ...model import parse_steps
from ...model.variables import exact
from ...results.workload import Phase
from ...texts import text
from ..steps_text import DerivedSteps, Entry
from .architecture import Decoder, read_decoder
from .arrays import Layout, product
from .decoder import Dtypes, ForwardPass, layers_name
from .graph import Block
from .passes import inference_steps, training_steps
from .quantization import Quantization, read_quantization

_DEFAULT_SEQ = 4096
_DEFAULT_DTYPE = "bf16"
_REMAT = ("full", "none")


@dataclass(frozen=True)
class ConfigOptions:
    phase: str | None = None
    remat: str | None = None
    weights: str | None = None
    kv_cache: str | None = None


def read_config(source: object, *, is_expected: bool) -> tuple[dict[str, Any], str] | None:
    """Its content and its name for messages. None where `source` is something else."""
    if isinstance(source, Mapping):
        return dict(cast(Mapping[str, Any], source)), "config"
    path = Path(source) if isinstance(source, str | Path) else None
    if path and is_expected and path.is_dir():
        path /= "config.json"
    if path and (path.suffix.lower() == ".json" or (is_expected and path.exists())):
        if not isinstance(content := parse_json(read_text(path), path), dict):
            raise InputError(f"{path}: not a Hugging Face config.json, which is a JSON object")
        return cast(dict[str, Any], content), str(path)
    if is_expected:
        flags = "--phase, --remat, --weights and --kv-cache"
        raise InputError(f"{source}: no such config.json, which is what {flags} are for")
    return None


def steps_of_config(
    content: dict[str, Any],
    label: str,
    options: ConfigOptions,
    mesh: str | Mapping[str, int] | None,
    variables: Mapping[str, float],
    dtype: str | None,
) -> DerivedSteps:
    decoder = read_decoder(content, label)
    phase = _phase(options, label)
    layout = Layout(parse_mesh(mesh) if mesh else {})
    if "EP" in layout.axes and "EXPERTS" not in decoder.sizes:
        raise InputError(f"{label}: this model has no experts for the axis {layout.axes['EP']}")
    warnings = list(decoder.warnings)
    if phase == "train" and content.get("quantization_config"):
        warnings.append(text("config.trained-unquantized", file=label))
    forward = ForwardPass(decoder, phase, layout, _dtypes(content, label, options, dtype, phase))
    if phase == "train":
        rematerialize = _choice("--remat", options.remat or "full", _REMAT) == "full"
        master = _dtype("--weights", options.weights) if options.weights else None
        steps = training_steps(forward.blocks, rematerialize=rematerialize, master_dtype=master)
    else:
        steps = inference_steps(forward.blocks)

    document: Entry = {"vars": _variables(decoder, layout, forward)}
    if layout.axes:
        document["mesh"] = {axis: variable for variable, axis in layout.axes.items()}
    document["workload"] = _workload(decoder, phase, layout, forward.blocks)
    document["steps"] = steps
    warnings += parse_steps(document, label, variables).warnings
    document["vars"] |= {key: exact(value) for key, value in variables.items()}
    return DerivedSteps(document, warnings)


def _choice(flag: str, spelling: str, choices: Sequence[str]) -> str:
    if (word := keyword(spelling)) not in choices:
        raise InputError(f"unknown {flag} {spelling!r}; {suggestion(word, choices)}")
    return word


def _phase(options: ConfigOptions, label: str) -> Phase:
    if not options.phase:
        raise InputError(f"{label}: say what the model does, with --phase train, prefill or decode")
    phase = cast(Phase, _choice("--phase", options.phase, get_args(Phase)))
    if phase == "train" and options.kv_cache:
        raise InputError("--kv-cache is for --phase prefill or decode")
    if phase == "train" and BITS[_dtype("--weights", options.weights or "f32")] < BITS["bf16"]:
        raise InputError("quantised --weights are for --phase prefill or decode")
    if phase != "train" and options.remat:
        raise InputError("--remat is for --phase train")
    return phase


def _dtype(flag: str, spelling: str) -> str:
    if (found := canonical_dtype(spelling)) is None:
        raise InputError(f"{flag} {spelling}: unknown dtype; try bf16, f32, fp8, int8 or int4")
    return found


def _dtypes(
    content: dict[str, Any], label: str, options: ConfigOptions, dtype: str | None, phase: Phase
) -> Dtypes:
    activations, quantization = _dtype("--dtype", dtype or _DEFAULT_DTYPE), None
    if phase != "train" and options.weights:
        quantization = Quantization(_dtype("--weights", options.weights))
    elif phase != "train" and (stated := content.get("quantization_config")):
        quantization = read_quantization(stated, label)
    return Dtypes(activations, _dtype("--kv-cache", options.kv_cache or activations), quantization)


def _variables(decoder: Decoder, layout: Layout, forward: ForwardPass) -> Entry:
    kinds = list(decoder.layers)
    variables: Entry = {
        "BATCH": layout.batch_shards,
        "SEQ": decoder.sizes.get("POSITIONS", _DEFAULT_SEQ),
        **layout.sizes,
        **{layers_name(kind, kinds).upper(): count for kind, count in decoder.layers.items()},
        **decoder.sizes,
        "TOKENS": product(["BATCH", forward.positions.whole]),
    }
    if "EXPERTS" in decoder.sizes:
        # The share of the experts that gets a token at all, when each token chooses at random.
        tokens = "/".join(["TOKENS", *layout.present("DP", "FSDP")])
        variables["EXPERTS_HIT"] = f"1-(1-TOP_K/EXPERTS)**ceil({tokens})"
    return variables


def _workload(decoder: Decoder, phase: Phase, layout: Layout, blocks: Sequence[Block]) -> Entry:
    def total(terms: Sequence[Counter[str]]) -> str:
        sums = ("+".join(product([str(n), term]) for term, n in its.items()) for its in terms)
        pairs = zip(blocks, sums, strict=True)
        return " + ".join(product([b.repeat or "1", f"({its})"]) for b, its in pairs if its)

    parameters = total([block.parameters for block in blocks])
    flops = total([block.flops for block in blocks])
    # An expert's weights begin with EXPERTS, where the router's end with it.
    active = parameters.replace("EXPERTS*", "TOP_K*")
    return {
        "name": decoder.model_type,
        "phase": phase,
        "sequences": "BATCH",
        "batch_shards": layout.batch_shards,
        "tokens": "TOKENS",
        "parameters": parameters,
        **({"active_parameters": active} if active != parameters else {}),
        "model_flops": f"3*({flops})" if phase == "train" else flops,
    }
