"""One ONNX file, from raw observations to actions in the env's units."""

import io
import warnings
from pathlib import Path

import numpy as np
import torch

from fastwam.errors import InputError, require_extra
from fastwam.export.graph import Graph
from fastwam.policies.policy import Policy

_OPSET = 17


def export_onnx(policy: Policy, out: Path) -> tuple[dict[Path, bytes], str]:
    """Return the file's content by its path, and a note on how to use it."""
    require_extra("onnx", "onnx")
    graph = Graph(policy)
    examples = {
        name: np.zeros((2, *(space.shape or ())), space.dtype)
        for name, space in graph.inputs.items()
    }
    file = io.BytesIO()
    try:
        with warnings.catch_warnings(), torch.no_grad():
            # The tracer warns of every constant, and of its successor, which is ten times as slow.
            warnings.simplefilter("ignore")
            torch.onnx.export(
                graph.eval(),
                tuple(map(torch.from_numpy, examples.values())),
                file,  # type: ignore[arg-type]
                input_names=list(examples),
                output_names=list(graph.outputs),
                dynamic_axes={name: {0: "batch"} for name in (*examples, *graph.outputs)},
                opset_version=_OPSET,
                dynamo=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"ONNX cannot hold this network: {str(error).splitlines()[0]}") from error
    inputs = [f"{name} {x.dtype} {['batch', *x.shape[1:]]}" for name, x in examples.items()]
    note = f"  Inputs   {', '.join(inputs)}\n  Outputs  {', '.join(graph.outputs)}"
    return {out: file.getvalue()}, note.replace("'batch'", "batch")
