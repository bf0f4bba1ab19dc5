"""The errors that users see as a message, without a traceback."""


class BoxsegError(Exception):
    """Bad input. The message names the file and the cause."""


class ImageError(BoxsegError):
    """One image cannot be used. A job names it, skips it and does the rest."""
