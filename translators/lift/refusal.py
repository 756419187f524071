"""Why a kernel is not lifted."""

MISSING_FLAGS = "pass the -I and -D options of the build"


class Refusal(Exception):
    """`token` is the place in the expanded unit. It is 0 until something that knows the place fills it in."""

    def __init__(self, code: str, message: str, help: str = "", token: int = 0) -> None:
        super().__init__(message)
        self.code, self.message, self.help, self.token = f"lift-{code}", message, help, token

    def at(self, token: int) -> "Refusal":
        self.token = self.token or token
        return self


class NeedsBlock(Refusal):
    """The threads work together, which can be followed only for a block of known size."""

    def __init__(self, hint: tuple[int, ...] = ()) -> None:
        # The size that the code suggests, x first.
        self.hint = hint
        super().__init__(
            "launch",
            "what this computes depends on the size of the block, which is not known",
            "launch the kernel in this file with a constant block size, or give it __launch_bounds__",
        )


def unsupported(what: str, token: int = 0) -> Refusal:
    return Refusal("unsupported", f"{what} cannot be lifted", token=token)
