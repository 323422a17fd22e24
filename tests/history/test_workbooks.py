import io
import zipfile

import pytest

from offnorm.errors import InputError
from offnorm.history.history import read_history
from offnorm.history.notes import doubts
from offnorm.history.options import ReadOptions
from tests.history.samples import CLEAN, ROWS, ms

OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def text(place, words):
    return f'<c r="{place}" t="inlineStr"><is><t>{words}</t></is></c>'


def readings_sheet():
    rows = [text("B3", "Time") + text("C3", "heat") + text("D3", "speed")]
    for row, (moment, heat, speed) in enumerate(ROWS, 4):
        day = ms(moment) / 86_400_000 + 25569
        cells = f'<c r="B{row}" s="1"><v>{day}</v></c><c r="C{row}"><v>{heat}</v></c>'
        rows.append(f'{cells}<c r="D{row}"><v>{speed}</v></c>')
    return "".join(f"<row>{cells}</row>" for cells in rows)


def workbook(**sheets):
    links = "".join(
        f'<Relationship Id="{name}" Type="{OFFICE}/worksheet" Target="worksheets/{name}.xml"/>'
        for name in sheets
    )
    listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    parts = {
        "_rels/.rels": f'<Relationships><Relationship Id="w" Type="{OFFICE}/officeDocument" '
        'Target="xl/workbook.xml"/></Relationships>',
        "xl/workbook.xml": f'<workbook xmlns:r="{OFFICE}"><sheets>{listed}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
        "xl/styles.xml": '<styleSheet><cellXfs><xf/><xf numFmtId="22"/></cellXfs></styleSheet>',
    }
    for name, rows in sheets.items():
        parts[f"xl/worksheets/{name}.xml"] = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, xml in parts.items():
            archive.writestr(name, xml)
    return content.getvalue()


@pytest.fixture
def opened(tmp_path):
    def opened(content, **options):
        (path := tmp_path / "plant.xlsx").write_bytes(content)
        return read_history(path, ReadOptions(**options))

    return opened


def test_the_longest_sheet_reads_as_the_clean_file(read):
    found = read(workbook(About=f"<row>{text('A1', 'Pump')}</row>", Data=readings_sheet()))
    assert found.readings == CLEAN
    assert 'the sheet "Data" (not "About"; --sheet names another); names on line 3' in found.notes


def test_an_error_is_a_bad_reading_and_a_number_is_never_in_doubt(opened):
    sheet = readings_sheet().replace("><v>21.25<", ' t="e"><v>#DIV/0!<').replace("20.25", "1.234")
    with opened(workbook(Data=sheet), decimal=",") as history:
        heat = history.survey.series[0]
        assert (heat.bad, heat.min) == (1, 1.234)
        assert 'such as "#DIV/0!"' in " ".join(doubts(history))


def test_a_sheet_is_chosen_by_name(opened):
    content = workbook(Old=readings_sheet(), New=readings_sheet().replace("heat", "oil"))
    with opened(content, sheet="New") as history:
        assert history.survey.series[0].name == "oil"
    with pytest.raises(InputError, match='no sheet "Nw"; there are "Old", "New"'):
        opened(content, sheet="Nw").__enter__()


def test_a_stray_cell_in_the_far_corner_is_refused(opened):
    content = workbook(Data=f"{readings_sheet()}<row>{text('XFD1048576', 'x')}</row>")
    with pytest.raises(InputError, match=r"plant\.xlsx: .*save it as CSV"):
        opened(content).__enter__()
