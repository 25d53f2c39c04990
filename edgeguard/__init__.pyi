from edgeguard.config.schema import Config as Config
from edgeguard.errors import ConfigError as ConfigError
from edgeguard.errors import EdgeguardError as EdgeguardError
from edgeguard.errors import ModelError as ModelError
from edgeguard.errors import SourceError as SourceError
from edgeguard.scanning.audio import analyze_file as analyze_file
from edgeguard.scanning.audio import scan_file as scan_file
from edgeguard.scanning.config import load_config as load_config
from edgeguard.scanning.results import Alert as Alert
from edgeguard.scanning.results import Analysis as Analysis
from edgeguard.scanning.sound_detector import SoundDetector as SoundDetector
from edgeguard.scanning.sound_detector import analyze_samples as analyze_samples

__version__: str
