"""Where the `stiefel` process starts."""

import gc
import os
import signal


def start() -> None:
    """Run the command so that Ctrl-C ends it at once, even inside an import or a library's long call.

    There is nothing to tidy first: a run's folder is whole, or can be resumed, at every moment.
    """
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a shell's background job ignores Ctrl-C
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # PyTorch's import makes about a million objects that last. Searching them for garbage over and over slows a short
    # command. The search at the exit must stay: without it, the CUDA build's Triton prints warnings of leaks.
    gc.set_threshold(100_000)
    # PyTorch then asks Linux for huge pages, as NumPy does. Page faults are otherwise a third of a large fit's time.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    from stiefel_torch.cli.main import main

    main()


if __name__ == "__main__":
    start()
