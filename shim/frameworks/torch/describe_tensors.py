"""Finds the shapes and names of the tensors behind some addresses.

The shim holds this text and runs it at a finding, with the globals that are declared below.
The context may be dead, so nothing here may touch the device. Nor does it import
anything that the program may lack, or call the program's own code.
"""

from __future__ import annotations

import gc
import sys
import time
import types
from collections import deque
from collections.abc import Iterator
from typing import Any

ADDRESSES: str  # Decimal, with spaces between.
FAULTING_THREAD: str
SECONDS: str
HAS_NODE: str

DEEPEST_NESTING = 3
MOST_ITEMS = 256
MOST_VIEWS_OF_A_STORAGE = 64
LONGEST_NAME = 200
LIBRARY_FOLDERS = (
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3",
    "<frozen ",
    "/torchinductor_",
)

torch: Any = sys.modules.get("torch")
deadline = time.monotonic() + float(SECONDS)  # noqa: F821
addresses = [int(word) for word in ADDRESSES.split()]  # noqa: F821
wanted_storages: dict[tuple[int, int], bool] = {}


def is_a(thing: object, kind: Any) -> bool:
    """Unlike isinstance, this does not ask a proxy for its class."""
    return issubclass(type(thing), kind)


def storage_of(tensor: Any) -> tuple[int, int]:
    try:
        if tensor.device.type not in ("cuda", "cpu") or tensor.is_nested:
            return 0, 0
        # A subclass that wraps other tensors has no memory of its own, and some warn if asked.
        if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            return 0, 0
        storage = tensor.untyped_storage()
        return storage.data_ptr(), storage.nbytes()
    except Exception:
        return 0, 0


def is_wanted(thing: object) -> bool:
    """Whether it is a tensor whose storage holds one of the addresses."""
    if not is_a(thing, torch.Tensor):
        return False
    start, size = storage = storage_of(thing)
    if storage not in wanted_storages:
        wanted_storages[storage] = any(start <= address < start + size for address in addresses)
    return wanted_storages[storage]


def listed_tensors() -> dict[int, Any]:
    """The wanted tensors that the garbage collector lists, by their ids."""
    found = {}
    tensor_type = torch.Tensor
    for tensor in [one for one in gc.get_objects() if issubclass(type(one), tensor_type)]:
        if time.monotonic() > deadline:
            break
        if is_wanted(tensor):
            found[id(tensor)] = tensor
    return found


def frames() -> list[types.FrameType]:
    """The faulting thread's first, each thread's innermost first."""
    threads = sys._current_frames()
    faulting = int(FAULTING_THREAD)  # noqa: F821
    found = []
    for thread in sorted(threads, key=lambda one: one != faulting):
        frame: types.FrameType | None = threads[thread]
        while frame:
            if frame.f_globals is not globals():
                found.append(frame)
            frame = frame.f_back
    return found


def variables(scopes: list[types.FrameType]) -> list[tuple[str, object]]:
    spaces = [frame.f_locals for frame in scopes]
    spaces += {id(frame.f_globals): frame.f_globals for frame in scopes}.values()
    return [
        (name, value)
        for space in spaces
        for name, value in list(space.items())
        if is_a(name, str) and not name.startswith("__")
    ]


def attributes(thing: object) -> dict[str, Any]:
    try:
        found = object.__getattribute__(thing, "__dict__")
    except Exception:
        return {}
    return found if type(found) is dict else {}


def parts_of(thing: Any) -> Iterator[tuple[str, object]]:
    """Each with what leads to it in Python."""
    if is_a(thing, (type, types.ModuleType, types.FunctionType)):
        return
    if is_a(thing, torch.Tensor):
        if storage_of(thing)[1] and thing.is_leaf:
            yield ".grad", thing.grad
    elif is_a(thing, dict):
        for key, value in list(dict.items(thing))[:MOST_ITEMS]:
            if type(key) in (str, int):
                yield f"[{key!r}]", value
    elif is_a(thing, (list, tuple)):
        items = (list if is_a(thing, list) else tuple).__getitem__(thing, slice(MOST_ITEMS))
        for index, value in enumerate(items):
            yield f"[{index}]", value
    else:
        for name, value in list(attributes(thing).items())[:MOST_ITEMS]:
            if type(name) is str:
                yield f".{name}", value


def members(path: str, module: object, seen: set[int]) -> Iterator[tuple[str, object]]:
    """A module's tensors, named as in its state_dict."""
    if id(module) in seen:
        return
    seen.add(id(module))
    own = attributes(module)
    for kind in ("_parameters", "_buffers", "_modules"):
        for name, member in list(dict.items(own[kind])) if is_a(own.get(kind), dict) else []:
            if kind == "_modules":
                yield from members(f"{path}.{name}", member, seen)
            else:
                yield f"{path}.{name}", member
    yield from ((f"{path}.{name}", value) for name, value in list(own.items()))


def reachable(roots: list[tuple[str, object]]) -> Iterator[tuple[str, object]]:
    """The shortest names first."""
    queue = deque((name, thing, 0) for name, thing in roots)
    seen = set()
    while queue and time.monotonic() < deadline:
        name, thing, depth = queue.popleft()
        if id(thing) in seen:
            continue
        seen.add(id(thing))
        yield name, thing
        if is_a(thing, torch.nn.Module):
            yield from members(name, thing, set())
        if depth < DEEPEST_NESTING:
            queue.extend((name + step, part, depth + 1) for step, part in parts_of(thing))


def names_in(scopes: list[types.FrameType]) -> Iterator[tuple[str, object]]:
    """A weight is best known by its path from the outermost model, all else by the nearest name."""
    models = [one for one in variables(scopes[::-1]) if is_a(one[1], torch.nn.Module)]
    seen: set[int] = set()
    for name, model in models:
        yield from members(name, model, seen)
    yield from reachable(variables(scopes))


def describe(tensor: Any, name: str, by_user: bool) -> str:
    width = tensor.element_size()
    start, size = storage_of(tensor)
    numbers = [start, size, start + tensor.storage_offset() * width, width, by_user, tensor.dim()]
    for length, stride in zip(tensor.shape, tensor.stride()):
        numbers += [length, stride * width]
    dtype = str(tensor.dtype).removeprefix("torch.")
    name = name[:LONGEST_NAME].encode(errors="replace").decode().replace("\n", " ")
    return f"tensor {' '.join(str(int(number)) for number in numbers)} {dtype} {name}"


def is_a_librarys(code: types.CodeType) -> bool:
    is_inductors = (code.co_filename, code.co_name) == ("<string>", "launcher")
    return is_inductors or any(part in code.co_filename for part in LIBRARY_FOLDERS)


def lines() -> Iterator[str]:
    if HAS_NODE:  # noqa: F821
        node = torch._C._current_autograd_node()
        if node is not None:
            yield f"node {node._sequence_nr()}"

    unnamed = listed_tensors()
    # The collector does not list what gc.freeze() has set aside, so only a name leads to that.
    has_unlisted = gc.get_freeze_count() > 0
    named: dict[int, object] = {}
    all_frames = frames()
    own = [f for f in all_frames if not is_a_librarys(f.f_code)]
    for scopes in (own, all_frames):
        for name, thing in names_in(scopes):
            if not unnamed and not has_unlisted:
                return
            if id(thing) in unnamed or (
                has_unlisted and id(thing) not in named and is_wanted(thing)
            ):
                unnamed.pop(id(thing), None)
                named[id(thing)] = thing
                yield describe(thing, name, scopes is own)
    views: dict[tuple[int, int], int] = {}
    for tensor in unnamed.values():
        storage = storage_of(tensor)
        views[storage] = views.get(storage, 0) + 1
        if views[storage] <= MOST_VIEWS_OF_A_STORAGE:
            yield describe(tensor, "", False)


def main() -> str:
    """Whatever was found before a failure is kept."""
    found = []
    collecting = gc.isenabled()
    gc.disable()  # A collection would run the program's destructors on this thread.
    try:
        with torch._C.DisableTorchFunction():
            for line in lines():
                found.append(line)
    except Exception as error:
        found.append(f"error {type(error).__name__}")
    finally:
        if collecting:
            gc.enable()
    return "\n".join(found)


result = main()
