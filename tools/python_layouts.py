"""Writes src/node/probe/python_layouts.c from the headers of the interpreters that are named.

    tools/python_layouts.py .pythons/3.*/bin/python OTHER_PYTHON... > src/node/probe/python_layouts.c

Each patch release whose offsets differ from the one before gets a table of its own.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

MINORS = range(9, 16)
FREE_THREADED_MINORS = [14]

RUNTIME, INTERPRETER, THREAD = "_PyRuntimeState", "PyInterpreterState", "PyThreadState"
FRAME, CODE, KEYS = "_PyInterpreterFrame", "PyCodeObject", "PyDictKeysObject"


def at(structure: str, member: str) -> str:
    return f"offsetof({structure}, {member})"


# For each field of PythonLayout: its C expression from a minor version on. None ends it.
FIELDS: dict[str, dict[int, str | None]] = {
    "runtime_interpreters": {9: at(RUNTIME, "interpreters.head")},
    "runtime_gil": {9: at(RUNTIME, "ceval.gil"), 12: None},
    "interpreter_next": {9: at(INTERPRETER, "next")},
    "interpreter_threads": {9: at(INTERPRETER, "tstate_head"), 11: at(INTERPRETER, "threads.head")},
    "interpreter_gil": {12: at(INTERPRETER, "ceval.gil")},
    "interpreter_sys": {9: at(INTERPRETER, "sysdict")},
    "interpreter_gc": {9: at(INTERPRETER, "gc")},
    "gc_collecting": {9: at("struct _gc_runtime_state", "collecting")},
    "gil_holder": {9: at("struct _gil_runtime_state", "last_holder")},
    "gil_locked": {9: at("struct _gil_runtime_state", "locked")},
    "thread_next": {9: at(THREAD, "next")},
    "thread_interpreter": {9: at(THREAD, "interp")},
    "thread_frame": {9: at(THREAD, "frame"), 11: None, 13: at(THREAD, "current_frame")},
    "thread_cframe": {10: at(THREAD, "cframe"), 13: None},
    "thread_pthread": {9: at(THREAD, "thread_id")},
    "thread_native_id": {11: at(THREAD, "native_thread_id")},
    "thread_handled": {9: at(THREAD, "exc_info")},
    "thread_chunk": {11: at(THREAD, "datastack_chunk")},
    "chunk_previous": {11: at("_PyStackChunk", "previous")},
    "chunk_size": {11: at("_PyStackChunk", "size")},
    "chunk_used": {11: at("_PyStackChunk", "top")},
    "chunk_data": {11: at("_PyStackChunk", "data")},
    # From `thread_chunk`, which newer versions publish.
    "chunk_to_top": {11: f"{at(THREAD, 'datastack_top')} - {at(THREAD, 'datastack_chunk')}"},
    "cframe_frame": {11: at("_PyCFrame", "current_frame"), 13: None},
    "cframe_previous": {10: at("CFrame", "previous"), 11: at("_PyCFrame", "previous"), 13: None},
    "handled_value": {9: at("_PyErr_StackItem", "exc_value")},
    "handled_previous": {9: at("_PyErr_StackItem", "previous_item")},
    "frame_previous": {9: at("PyFrameObject", "f_back"), 11: at(FRAME, "previous")},
    "frame_code": {9: at("PyFrameObject", "f_code"), 11: at(FRAME, "f_code"), 13: at(FRAME, "f_executable")},
    "frame_instruction": {
        9: at("PyFrameObject", "f_lasti"),
        11: at(FRAME, "prev_instr"),
        13: at(FRAME, "instr_ptr"),
    },
    "frame_state": {9: at("PyFrameObject", "f_executing"), 10: at("PyFrameObject", "f_state"), 11: None},
    "frame_generator": {9: at("PyFrameObject", "f_gen"), 11: None},
    "frame_header_words": {11: "FRAME_SPECIALS_SIZE"},
    "frame_owner": {11: at(FRAME, "owner")},
    "frame_is_entry": {11: at(FRAME, "is_entry"), 12: None},
    "frame_object_frame": {11: at("PyFrameObject", "f_frame")},
    "owner_generator": {11: "FRAME_OWNED_BY_GENERATOR"},
    "owner_entry": {12: "FRAME_OWNED_BY_CSTACK", 14: "FRAME_OWNED_BY_INTERPRETER"},
    "code_file": {9: at(CODE, "co_filename")},
    "code_name": {9: at(CODE, "co_name")},
    "code_first_line": {9: at(CODE, "co_firstlineno")},
    "code_lines": {9: at(CODE, "co_lnotab"), 10: at(CODE, "co_linetable")},
    "code_bytecode": {11: at(CODE, "co_code_adaptive")},
    "code_first_traceable": {11: at(CODE, "_co_firsttraceable")},
    "code_locals": {11: at(CODE, "co_nlocalsplus")},
    "code_operands": {11: at(CODE, "co_stacksize")},
    "object_type": {9: at("PyObject", "ob_type")},
    "object_size": {9: at("PyVarObject", "ob_size")},
    "type_name": {9: at("PyTypeObject", "tp_name")},
    "type_flags": {9: at("PyTypeObject", "tp_flags")},
    "type_base": {9: at("PyTypeObject", "tp_base")},
    "type_dict": {9: at("PyTypeObject", "tp_dict")},
    "type_dict_offset": {9: at("PyTypeObject", "tp_dictoffset")},
    "type_basic_size": {9: at("PyTypeObject", "tp_basicsize")},
    "type_qualified_name": {9: at("PyHeapTypeObject", "ht_qualname")},
    "type_shared_keys": {9: at("PyHeapTypeObject", "ht_cached_keys")},
    "string_length": {9: at("PyASCIIObject", "length")},
    "string_state": {9: at("PyASCIIObject", "state")},
    "string_ascii_data": {9: "sizeof(PyASCIIObject)"},
    "string_data": {9: "sizeof(PyCompactUnicodeObject)"},
    "bytes_data": {9: at("PyBytesObject", "ob_sval")},
    "tuple_items": {9: at("PyTupleObject", "ob_item")},
    "list_items": {9: at("PyListObject", "ob_item")},
    "float_value": {9: at("PyFloatObject", "ob_fval")},
    "int_digits": {9: at("PyLongObject", "ob_digit"), 12: at("PyLongObject", "long_value.ob_digit")},
    "module_dict": {9: "sizeof(PyObject)", 10: at("PyModuleObject", "md_dict")},
    "dict_keys": {9: at("PyDictObject", "ma_keys")},
    "dict_values": {9: at("PyDictObject", "ma_values")},
    # Before 3.11 this header is not installed. It is five words: references, size, lookup, usable, count.
    "keys_size": {9: "8", 11: at(KEYS, "dk_log2_index_bytes")},
    "keys_kind": {11: at(KEYS, "dk_kind")},
    "keys_count": {9: "32", 11: at(KEYS, "dk_nentries")},
    "keys_indices": {9: "40", 11: at(KEYS, "dk_indices")},
    "values_items": {11: at("PyDictValues", "values")},
    "exception_arguments": {9: at("PyBaseExceptionObject", "args")},
    "exception_traceback": {9: at("PyBaseExceptionObject", "traceback")},
    "exception_context": {9: at("PyBaseExceptionObject", "context")},
    "os_error_number": {9: at("PyOSErrorObject", "myerrno")},
    "os_error_text": {9: at("PyOSErrorObject", "strerror")},
    "os_error_file": {9: at("PyOSErrorObject", "filename")},
    "os_error_second_file": {9: at("PyOSErrorObject", "filename2")},
    "traceback_next": {9: at("PyTracebackObject", "tb_next")},
    "traceback_frame": {9: at("PyTracebackObject", "tb_frame")},
    "traceback_instruction": {9: at("PyTracebackObject", "tb_lasti")},
    "traceback_line": {9: at("PyTracebackObject", "tb_lineno")},
    "debug_free_threaded": {13: at("_Py_DebugOffsets", "free_threaded")},
}

# In a free-threaded build each thread runs its own copy of the bytecode.
FREE_THREADED_FIELDS = {
    "frame_copy_index": at(FRAME, "tlbc_index"),
    "code_copies": at(CODE, "co_tlbc"),
    "copies_items": at("_PyCodeArray", "entries"),
}

# The fields that an interpreter publishes itself from 3.13 on, by their names in _Py_DebugOffsets.
PUBLISHED = {
    "runtime_interpreters": "runtime_state.interpreters_head",
    "interpreter_next": "interpreter_state.next",
    "interpreter_threads": "interpreter_state.threads_head",
    "interpreter_gil": "interpreter_state.ceval_gil",
    "interpreter_sys": "interpreter_state.sysdict",
    "interpreter_gc": "interpreter_state.gc",
    "gc_collecting": "gc.collecting",
    "thread_next": "thread_state.next",
    "thread_interpreter": "thread_state.interp",
    "thread_frame": "thread_state.current_frame",
    "thread_pthread": "thread_state.thread_id",
    "thread_native_id": "thread_state.native_thread_id",
    "thread_chunk": "thread_state.datastack_chunk",
    "frame_previous": "interpreter_frame.previous",
    "frame_code": "interpreter_frame.executable",
    "frame_instruction": "interpreter_frame.instr_ptr",
    "frame_owner": "interpreter_frame.owner",
    "code_file": "code_object.filename",
    "code_name": "code_object.name",
    "code_first_line": "code_object.firstlineno",
    "code_lines": "code_object.linetable",
    "code_bytecode": "code_object.co_code_adaptive",
}

HEADERS = ["runtime", "interp", "frame", "interpframe", "dict", "moduleobject"]
QUESTION = """
import json, sys, sysconfig
print(json.dumps([sys.version_info[:3], sysconfig.get_path("include"), sys.abiflags]))
"""


class Layout(NamedTuple):
    minor: int
    free_threaded: bool
    patch: int
    offsets: dict[str, int]
    published: dict[str, int]


def expressions_for(minor: int) -> dict[str, str]:
    chosen = {}
    for name, history in FIELDS.items():
        since = max((version for version in history if version <= minor), default=0)
        if expression := history.get(since):
            chosen[name] = expression
    return chosen


def evaluate(include: Path, expressions: dict[str, str]) -> dict[str, int]:
    """Compile and run a program that prints each expression."""
    internal = [f"internal/pycore_{name}.h" for name in HEADERS]
    headers = ["Python.h", "frameobject.h", *(name for name in internal if (include / name).exists())]
    lines = ["#define Py_BUILD_CORE", "#include <stddef.h>", *(f"#include <{name}>" for name in headers)]
    lines += ["int main(void) {", *(f'printf("%d ", (int)({text}));' for text in expressions.values()), "}"]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "offsets")
        compiler = [os.environ.get("CC", "cc"), "-w", f"-I{include}", "-xc", "-", "-o", str(program)]
        subprocess.run(compiler, input="\n".join(lines), text=True, check=True)
        return dict(zip(expressions, map(int, subprocess.check_output([program]).split())))


def measure(python: str) -> Layout | None:
    (major, minor, patch), include, flags = json.loads(subprocess.check_output([python, "-c", QUESTION]))
    if major != 3 or minor not in {"": MINORS, "t": FREE_THREADED_MINORS}.get(flags, ()):
        print(f"Skipping {python}: {major}.{minor}{flags} is not supported", file=sys.stderr)
        return None
    places = {name: at("_Py_DebugOffsets", member) for name, member in PUBLISHED.items()}
    published = evaluate(Path(include), places) if minor >= 13 else {}
    expressions = {**expressions_for(minor), **(FREE_THREADED_FIELDS if flags else {})}
    return Layout(minor, bool(flags), patch, evaluate(Path(include), expressions), published)


def initializer(name: str, values: dict[str, int]) -> str:
    """As many fields to a line as fit."""
    lines = [f"        .{name} = {{", " " * 11]
    for field, value in values.items():
        item = f" .{field} = {value},"
        if len(lines[-1] + item) > 110:
            lines.append(" " * 11)
        lines[-1] += item
    return "\n".join([*lines, "        },"])


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    layouts = sorted(filter(None, map(measure, sys.argv[1:])), key=lambda layout: layout[:3])
    print("/* Generated by tools/python_layouts.py from CPython's headers. Do not edit. */")
    print('#include "node/probe/python_layout.h"\n')
    print("// clang-format off\nconst PythonRelease PYTHON_RELEASES[] = {")
    for before, layout in zip([None, *layouts], layouts):
        if before and before._replace(patch=layout.patch) == layout:
            continue
        print(f"    {{\n        .minor = {layout.minor},\n        .patch = {layout.patch},")
        if layout.free_threaded:
            print("        .free_threaded = true,")
        print(initializer("layout", layout.offsets))
        if layout.published:
            print(initializer("published", layout.published))
        print("    },")
    print("    {.minor = 0},\n};")


if __name__ == "__main__":
    main()
