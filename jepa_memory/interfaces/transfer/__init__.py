"""Moving memories in from files and out to them."""

from jepa_memory.interfaces.transfer.exporter import export_file
from jepa_memory.interfaces.transfer.importer import Imported, import_file

__all__ = ["Imported", "export_file", "import_file"]
