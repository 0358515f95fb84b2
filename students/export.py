"""Write a student as one ONNX file that needs nothing but ONNX Runtime."""

import logging
import warnings

import numpy as np
import onnx
import onnx.parser
import torch
from onnx import compose, helper, numpy_helper

from students.network import Student
from students.step import STATE_NAMES, Step
from students.tracker import CARD_KEY
from students.weights import StudentCard

_OPSET = 18

# Any RGB or grey frame becomes the grey picture that the student was trained on. The usual case, a
# decoder that has done this already, costs one comparison.
_BEFORE = """
before (uint8[height, width, channels] frame) => (uint8[{h}, {w}] grey, float[2] stretch)
<int64[3] native = {{{h}, {w}, 1}}, int64[2] plane = {{{h}, {w}}}, int64[2] x_then_y = {{1, 0}},
 float[2] own_size = {{{w}, {h}}}>
{{
    shape = Shape(frame)
    sides = Gather(shape, x_then_y)
    frame_size = Cast<to = 1>(sides)
    stretch = Div(frame_size, own_size)
    offsets = Sub(shape, native)
    offset = ReduceL1(offsets)
    differs = Cast<to = 9>(offset)
    grey = If(differs) <
        then_branch = convert () => (uint8[{h}, {w}] converted)
        <float[3] luma = {{0.2126, 0.7152, 0.0722}}> {{
            small = Resize<antialias = 1, mode = "linear", axes = [0, 1]>(frame, "", "", plane)
            values = Cast<to = 1>(small)
            weighted = Mul(values, luma)
            colour_axis = Constant<value_ints = [2]>()
            brightness = ReduceSum<keepdims = 0>(weighted, colour_axis)
            rounded = Round(brightness)
            converted = Cast<to = 2>(rounded)
        }},
        else_branch = keep () => (uint8[{h}, {w}] kept) {{ kept = Reshape(frame, plane) }}>
}}
"""

_AFTER = """
after (float[6] answer, float[2] scale)
=> (float[2] position, float[1] confidence, float[2] blur, float[1] hidden)
<int64[4] parts = {{2, 1, 2, 1}}, float half = {{0.5}}, float missing = {{nan}}>
{{
    own_position, confidence, own_blur, coasting = Split(answer, parts)
    from_edge = Add(own_position, half)
    stretched = Mul(from_edge, scale)
    seen_at = Sub(stretched, half)
    sure = Greater(confidence, half)
    position = Where(sure, seen_at, missing)
    reported = Cast<to = 1>(sure)
    hidden = Mul(coasting, reported)
    {blur}
}}
"""

# The network gives (l cos 2t, l sin 2t), to which adding (l, 0) halves the angle.
_BLUR = """
    length = ReduceL2(own_blur)
    x_axis = Constant<value_floats = [1.0, 0.0]>()
    along_x = Mul(length, x_axis)
    bisector = Add(own_blur, along_x)
    direction = LpNormalization(bisector)
    own_streak = Mul(direction, length)
    streak = Mul(own_streak, scale)
    half_length = ReduceL2(streak)
    streak_x, streak_y = Split<num_outputs = 2>(streak)
    slope = Div(streak_y, streak_x)
    radians = Atan(slope)
    to_degrees = Constant<value_float = 57.29578>()
    angle = Mul(radians, to_degrees)
    measured = Concat<axis = 0>(half_length, angle)
    seen = Greater(reported, hidden)
    blur = Where(seen, measured, missing)
"""
_NO_BLUR = "blur = Mul(own_blur, missing)"


def to_onnx(student: Student, card: StudentCard, threshold: float = 0.0) -> onnx.ModelProto:
    step, (width, height) = Step(student, card.recipe, card.size), card.size
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            step,
            (torch.zeros(height, width, dtype=torch.uint8), torch.zeros(1), *step.fresh_state()),
            input_names=["grey", "threshold", *STATE_NAMES],
            output_names=["answer", *(f"next_{name}" for name in STATE_NAMES)],
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # As a named constant, the threshold can be changed without exporting again.
    del model.graph.input[1]
    model.graph.initializer.append(numpy_helper.from_array(np.array([threshold], np.float32), "threshold"))
    before, after = (
        onnx.parser.parse_graph(
            text.format(w=width, h=height, blur=_BLUR if card.predicts_blur else _NO_BLUR)
        )
        for text in (_BEFORE, _AFTER)
    )
    graph = compose.merge_graphs(before, model.graph, [("grey", "grey")])
    outputs = [output.name for output in (*after.output, *model.graph.output[1:])]
    graph = compose.merge_graphs(graph, after, [("answer", "answer"), ("stretch", "scale")], name="student")
    graph.output.sort(key=lambda output: outputs.index(output.name))
    # The exporter notes where each node came from, with the paths of this machine.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]
        part.doc_string = ""
    model = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    helper.set_model_props(model, {CARD_KEY: card.to_json(threshold=threshold)})
    return model
