import zipfile

import pytest

from matching.errors import InputError
from matching.storage.files import LOCAL
from matching.tables.reader import Column, read_table


def test_a_binary_workbook_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "ads", "w") as archive:
        for name in ("[Content_Types].xml", "xl/workbook.bin", "xl/worksheets/sheet1.bin"):
            archive.writestr(name, "")
    with pytest.raises(InputError, match=r"\.xlsb.*Save it as \.xlsx or CSV"):
        read_table(LOCAL, str(tmp_path / "ads"), [Column("ad_id")])
