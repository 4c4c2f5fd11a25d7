"""One ONNX file, from raw observations to actions in the env's units."""

import json
import logging
import warnings
from pathlib import Path

import torch

from fastwam.errors import InputError, require_extra
from fastwam.export.graph import Graph
from fastwam.policies.policy import Policy

SPEC_KEY = "fastwam_spec"  # in the file's metadata
_OPSET = 18


def export_onnx(policy: Policy, out: Path) -> tuple[dict[Path, bytes], str]:
    """Return the file's content by its path, and a note on how to use it."""
    require_extra("onnx", "onnx", "onnxscript")
    graph = Graph(policy)
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)  # they list what other models would need
    # A graph cannot hold the checks that SB3's distributions make of their values.
    torch.distributions.Distribution.set_default_validate_args(False)
    try:
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            program = torch.onnx.export(
                graph.eval(),
                tuple(map(torch.from_numpy, graph.examples.values())),
                input_names=list(graph.examples),
                output_names=graph.outputs,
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
    model.metadata_props.add(key=SPEC_KEY, value=json.dumps(graph.description, allow_nan=False))

    inputs = [f"{name} {x.dtype} {['batch', *x.shape[1:]]}" for name, x in graph.examples.items()]
    note = f"  Inputs   {', '.join(inputs)}\n  Outputs  {', '.join(graph.outputs)}"
    note += f"\n  Spec     JSON in the metadata, under {SPEC_KEY}"
    return {out: model.SerializeToString()}, note.replace("'batch'", "batch")
