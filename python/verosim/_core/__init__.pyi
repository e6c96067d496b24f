from verosim._run import Options

__version__: str

def run_units(job: bytes, start: int, stop: int, options: Options) -> bytes: ...
