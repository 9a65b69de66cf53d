"""Every error that cfdb raises. Each message names the cause and the remedy."""


class CfdbError(Exception):
    """The root of all cfdb errors."""


class InvalidInput(CfdbError, ValueError):
    """An argument, row or file was refused. Nothing changed and the transaction is usable."""


class Unavailable(CfdbError):
    """PostgreSQL, or something else that the call needs, cannot be reached or started."""


class SchemaMismatch(CfdbError):
    """The database holds no cfdb schema, or one that this version cannot use."""


class NotPermitted(CfdbError):
    """The database role lacks the access level that the call needs."""


class Conflict(CfdbError):
    """PostgreSQL gave up the transaction because of another one. Retry it."""
