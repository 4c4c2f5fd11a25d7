"""One ONNX file, from raw observations to actions in the env's units."""

import json
import logging
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from fastwam.errors import InputError, require_extra
from fastwam.export.graph import Graph
from fastwam.policies.policy import Policy

if TYPE_CHECKING:
    from onnx import GraphProto

SPEC_KEY = "fastwam_spec"  # in the file's metadata
_OPSET = 18


def export_onnx(policy: Policy, out: Path) -> tuple[dict[Path, bytes], str]:
    """Return the file's content by its path, and a note on how to use it."""
    require_extra("onnx", "onnx", "onnxscript")
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)  # they list what other models would need
    # A graph cannot hold the checks that SB3's distributions make of their values.
    torch.distributions.Distribution.set_default_validate_args(False)
    graph = Graph(policy)
    flags = [f"/fault_{index}" for index in range(len(graph.refusals))]
    try:
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            program = torch.onnx.export(
                graph.eval(),
                tuple(map(torch.from_numpy, graph.examples.values())),
                input_names=list(graph.examples),
                output_names=[*(f"/unchecked_{name}" for name in graph.outputs), *flags],
                dynamic_shapes=(tuple({0: "batch"} for _ in graph.examples),),
                opset_version=_OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"ONNX cannot hold this network: {cause}") from error
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
        for value in (value for value in node.outputs if not value.is_graph_output()):
            value.name = f"/{value.name}"  # or an observation's key, such as `view`, may clash
    model = program.model_proto
    _fail_on_faults(model.graph, graph.outputs, graph.refusals)
    model.metadata_props.add(key=SPEC_KEY, value=json.dumps(graph.description, allow_nan=False))

    inputs = [f"{name} {x.dtype} {['batch', *x.shape[1:]]}" for name, x in graph.examples.items()]
    note = f"  Inputs   {', '.join(inputs)}\n  Outputs  {', '.join(graph.outputs)}"
    note += f"\n  Spec     JSON in the metadata, under {SPEC_KEY}"
    return {out: model.SerializeToString()}, note.replace("'batch'", "batch")


def _fail_on_faults(graph: "GraphProto", names: list[str], refusals: list[str]) -> None:
    """Make a run fail if a flag is set, and leave only the outputs called `names`.

    ONNX has no assertion, but a `Reshape` to another size is an error that names its node. So
    the outputs pass through one for each flag, which adds the flag to their shape.
    """
    from onnx.helper import make_node

    flags = [output.name for output in graph.output[len(names) :]]
    del graph.output[len(names) :]
    for output, name in zip(graph.output, names, strict=True):
        value, shape = output.name, f"/{name}_shape"
        graph.node.append(make_node("Shape", [value], [shape]))
        for index, (flag, refusal) in enumerate(zip(flags, refusals, strict=True)):
            wanted, checked = f"{shape}_{index}", f"/{name}_checked_{index}"
            cause = f"No {name}: {refusal}"
            graph.node.append(make_node("Add", [shape, flag], [wanted]))
            graph.node.append(make_node("Reshape", [value, wanted], [checked], cause))
            value = checked
        graph.node.append(make_node("Identity", [value], [name]))
        output.name = name
