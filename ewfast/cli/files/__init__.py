"""CSV, Excel and Parquet files as people save them. This needs the extra `files`."""

from .reading import read_table
from .style import Style
from .table import Table
from .times import read_times
from .writing import write_table

__all__ = ["Style", "Table", "read_table", "read_times", "write_table"]
