"""damage.py LIBRARY LAYOUT REASON: once its input ends, hides what the profiler needs, so that it
reports REASON."""

import ctypes
import json
import sys
import threading

library, layout, reason = ctypes.PyDLL(sys.argv[1]), json.loads(sys.argv[2]), sys.argv[3]
library.with_word.argtypes = ctypes.c_uint64, ctypes.c_uint64, ctypes.c_int
ctypes.pythonapi.PyThreadState_Get.restype = ctypes.c_uint64
UNMAPPED = 0x1000


def word(address):
    return ctypes.c_uint64.from_address(address).value


class Victim:
    def method(self):
        thread = ctypes.pythonapi.PyThreadState_Get()
        code = id(Victim.method.__code__)
        if reason == "generic":
            library.with_word(code + layout["code_copies"], UNMAPPED, 100)
            return
        frame = id(sys._getframe())
        address = {
            "thread_state": word(thread + layout["thread_interpreter"])
            + layout["interpreter_next"],
            "top_frame": thread + layout["thread_frame"],
            "frame_code": frame + layout["frame_code"],
            "frame_prev": frame + layout["frame_previous"],
            "first_arg": code + layout["code_local_names"],
            "class_name": frame + layout["frame_locals"],
            "file_name": code + layout["code_file"],
            "name": code + layout["code_name"],
        }[reason]
        if reason == "thread_state":  # so that the search goes on to the next interpreter
            ctypes.c_uint64.from_address(thread + layout["thread_id"]).value += 8
        library.with_word(address, UNMAPPED, 100)


print("ready", flush=True)
sys.stdin.read()
if reason == "tlsbase":
    library.without_thread_pointer()
elif reason == "thread_state_null":
    library.in_native_thread()
else:
    threading.Thread(target=Victim().method).start()
