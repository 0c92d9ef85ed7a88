"""Saving a table in every format that the readers take, with libraries other than theirs."""

import bz2
import gzip
import json
import lzma
import zipfile

import openpyxl

SUFFIXES = ["csv", "tsv", "xlsx", "parquet", "jsonl", "json", "csv.gz", "jsonl.gz"]
SUFFIXES += ["csv.bz2", "csv.xz", "csv.zip", "xlsx.zip"]
COMPRESSORS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}


def rows_of(data):
    return sorted(data.to_frame().itertuples(index=False, name=None))


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(list(row))
    book.save(path)
    return path


def saved(frame, path):
    if path.suffix in COMPRESSORS:
        path.write_bytes(COMPRESSORS[path.suffix](saved(frame, path.with_suffix("")).read_bytes()))
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.write(saved(frame, path.with_suffix("")), path.stem)
    elif path.suffix == ".xlsx":
        cells = frame.astype(object).where(frame.notna(), None)
        workbook(path, Sheet1=[frame.columns, *cells.itertuples(index=False)])
    elif path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, frame.to_dict("records"))))
    elif path.suffix == ".json":
        path.write_text(json.dumps(frame.to_dict("records"), indent=1))
    else:
        frame.to_csv(path, index=False, sep="\t" if path.suffix == ".tsv" else ",")
    return path


def typed(folder, text, name="labels.csv"):
    (folder / name).write_bytes(text.encode())
    return folder / name
