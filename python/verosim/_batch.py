"""Many fits at once."""


class Fits:
    pass
