/* Where CPython keeps what the probe reads, on 64-bit Linux. tools/python_layouts.py says what each field is,
 * and in which versions it exists. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint32_t runtime_interpreters, runtime_gil;
    uint32_t interpreter_next, interpreter_threads, interpreter_gil, interpreter_sys, interpreter_gc;
    uint32_t gc_collecting;
    uint32_t gil_holder, gil_locked;
    uint32_t thread_next, thread_interpreter, thread_frame, thread_cframe, thread_pthread, thread_native_id,
        thread_handled, thread_chunk;
    uint32_t chunk_previous, chunk_size, chunk_used, chunk_data, chunk_to_top;
    uint32_t cframe_frame, cframe_previous;
    uint32_t handled_value, handled_previous;
    uint32_t frame_previous, frame_code, frame_instruction, frame_state, frame_owner, frame_is_entry,
        frame_object_frame, frame_generator, frame_header_words;
    uint32_t owner_generator, owner_entry;
    uint32_t code_file, code_name, code_first_line, code_lines, code_bytecode, code_first_traceable,
        code_locals, code_operands;
    uint32_t frame_copy_index, code_copies, copies_items;
    uint32_t object_type, object_size;
    uint32_t type_name, type_flags, type_base, type_dict, type_dict_offset, type_basic_size,
        type_qualified_name, type_shared_keys;
    uint32_t string_length, string_state, string_ascii_data, string_data;
    uint32_t bytes_data;
    uint32_t tuple_items;
    uint32_t list_items;
    uint32_t float_value;
    uint32_t int_digits;
    uint32_t module_dict;
    uint32_t dict_keys, dict_values;
    uint32_t keys_size, keys_kind, keys_count, keys_indices;
    uint32_t values_items;
    uint32_t exception_arguments, exception_traceback, exception_context;
    uint32_t os_error_number, os_error_text, os_error_file, os_error_second_file;
    uint32_t traceback_next, traceback_frame, traceback_instruction, traceback_line;
    uint32_t debug_free_threaded;
} PythonLayout;

typedef struct {
    int minor;
    int patch; /* the first that is known to have this layout */
    bool free_threaded;
    PythonLayout layout;
    PythonLayout published; /* for each field, its place in _Py_DebugOffsets, or 0 */
} PythonRelease;

/* In order of version, and ended by minor 0. */
extern const PythonRelease PYTHON_RELEASES[];
