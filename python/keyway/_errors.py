"""The exceptions that stand for Keyway's errors."""


class Error(Exception):
    """Any error of Keyway's."""

    code: str = "BadKernel"
    """The name of its `ErrorCode` in C++, such as `"ShapeMismatch"`, which says more than its class does."""


class ArgumentError(Error, ValueError):
    """An argument has a value, shape or device that the operator does not take, or is past a limit."""

    code = "InvalidArgument"


class ArgumentTypeError(Error, TypeError):
    """An argument has the wrong type or dtype, or fits no one overload."""

    code = "TypeMismatch"


class NotFoundError(Error, LookupError):
    """No operator, layer, backend or device has that name, or what had it has been removed."""

    code = "NotFound"


class NoKernelError(Error, NotImplementedError):
    """The operator has no kernel for the arguments' backend, or no derivative."""

    code = "NoKernel"


class KernelError(Error, RuntimeError):
    """A kernel or a derivative broke its schema or another of its promises."""


class RegistrationError(Error, ValueError):
    """A schema is malformed, or a registration conflicts with another."""

    code = "Registration"


class PluginError(Error, ImportError):
    """A file could not be loaded as a plugin."""

    code = "PluginMissing"


class OutOfMemoryError(Error, MemoryError):
    """A device has no room for a tensor."""

    code = "OutOfMemory"


class DeviceError(Error, RuntimeError):
    """A device or its driver has failed."""

    code = "Backend"


class FailedCheck(ArgumentError, RuntimeError):
    """An `ArgumentError` from a call through PyTorch, where callers expect a failed check to be a RuntimeError."""


class FailedTypeCheck(ArgumentTypeError, RuntimeError):
    """As `FailedCheck`, for an `ArgumentTypeError`."""


_CLASSES: dict[str, type[Error]] = {
    **dict.fromkeys(("InvalidArgument", "ShapeMismatch", "DeviceMismatch", "Limit"), ArgumentError),
    **dict.fromkeys(("TypeMismatch", "Ambiguous"), ArgumentTypeError),
    **dict.fromkeys(("NotFound", "Unloaded"), NotFoundError),
    **dict.fromkeys(("BadSchema", "Registration"), RegistrationError),
    "NoKernel": NoKernelError,
    "BadKernel": KernelError,
    "OutOfMemory": OutOfMemoryError,
    "Backend": DeviceError,
}
for _each in (Error, *Error.__subclasses__()):
    _each.__module__ = "keyway"


def from_code(code: str, message: str) -> Error:
    """The exception for an error from C++."""
    error = (PluginError if code.startswith("Plugin") else _CLASSES.get(code, Error))(message)
    error.code = code
    return error


def as_runtime_error(error: Error) -> Error:
    """The exception for an error that leaves an operator which PyTorch has called."""
    if (kind := {ArgumentError: FailedCheck, ArgumentTypeError: FailedTypeCheck}.get(type(error))) is None:
        return error
    converted: Error = kind(*error.args)
    converted.code = error.code
    return converted


def describe(error: Exception) -> tuple[str, str]:
    """The code and the message that C++ sees while a Python exception passes through it."""
    message = str(error).encode(errors="replace").decode()
    if isinstance(error, Error):
        return error.code, message
    codes = {ValueError: "InvalidArgument", TypeError: "TypeMismatch", MemoryError: "OutOfMemory"}
    code = next((code for kind, code in codes.items() if isinstance(error, kind)), "BadKernel")
    return code, f"{type(error).__name__}: {message}"
