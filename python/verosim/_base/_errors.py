"""The exceptions that verosim raises."""


class DataError(ValueError):
    """The data break a rule. The message names the column, the value and the rule.

    >>> vs.fit(vs.Normal(), [1.0, None, 3.0])
    Traceback (most recent call last):
    verosim.DataError: the data has a missing value at row 1; remove it, or pass missing="drop" to a fit
    """

    __module__ = "verosim"


class ModelError(ValueError):
    """The model breaks a rule. The message names the argument, the value and the rule.

    >>> vs.Normal(0, -1)
    Traceback (most recent call last):
    verosim.ModelError: Normal's sigma is -1; it must be positive and finite
    """

    __module__ = "verosim"


class FitError(RuntimeError):
    """There is no maximum to report.

    `cause` is "unbounded", "collapsed", "separation", "not identified" or "no convergence".

    >>> try:
    ...     vs.fit(vs.Normal(), [2.0, 2.0, 2.0])
    ... except vs.FitError as error:
    ...     print(error.cause)
    unbounded
    """

    __module__ = "verosim"

    def __init__(self, message: str, cause: str = "no convergence") -> None:
        super().__init__(message)
        self.cause = cause
