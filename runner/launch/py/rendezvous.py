"""Lets ranks that Handcar started make their process group more than once.

Under torchrun an agent hosts the store in which ranks meet. Here rank 0 does, and PyTorch would close it
with the process group, while faster ranks are already connecting for the next. So the store is kept
open, and each later meeting gets keys of its own.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from typing import Any

MODULE = "torch.distributed.rendezvous"
JOB_PORT = os.environ.get("HANDCAR_STORE_PORT")

stores: list[Any] = []


def keep_store_open(module: Any) -> None:
    handlers = getattr(module, "_rendezvous_handlers", {})
    if "env" not in handlers:
        return
    meet = handlers["env"]

    def meet_again(*args: Any, **kwargs: Any) -> Iterator[tuple[Any, int, int]]:
        for store, rank, size in meet(*args, **kwargs):
            if size > 1 and os.environ.get("MASTER_PORT") == JOB_PORT:
                stores.append(store)
                if len(stores) > 1:
                    prefix = f"handcar/{len(stores)}"
                    store = sys.modules["torch.distributed"].PrefixStore(prefix, store)
            yield store, rank, size

    handlers["env"] = meet_again


class Watcher:
    """Waits for PyTorch to import its rendezvous, so that no process imports torch for this."""

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name != MODULE:
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        loader: Any = spec and spec.loader
        if loader:
            execute = loader.exec_module

            def execute_and_amend(module: Any) -> None:
                execute(module)
                keep_store_open(module)

            loader.exec_module = execute_and_amend
        return spec


if JOB_PORT:
    sys.meta_path.insert(0, Watcher())
