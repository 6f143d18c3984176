"""One table, whoever supplies it: pandas, polars, pyarrow, or a file that one of them wrote."""

import datetime
import importlib.util
import unittest
import warnings

import nnladder
import numpy as np
import pandas as pd
from nnladder import Classifier, Note, Regressor
from program import WithFolder, result_of
from samples import EXACT, Quiet, passengers

if not all(map(importlib.util.find_spec, ["polars", "pyarrow", "openpyxl"])):
    raise unittest.SkipTest("needs polars, pyarrow and openpyxl")

import polars as pl
import pyarrow as pa

WORDS = [
    "Zürich",
    "NA",
    "None",
    "a,b",
    'say "hi"',
    "two\nlines",
    "x; y",
    " padded ",
    "Total",
    "007",
    "2.0",
    "東京",
    "-",
]
NAMES = ["a", "size, in cm", "# of rooms", "Größe", "400", "id", " spaced ", "y", 'the "best"', "date", "1.5"]


def instants(random, rows):
    unit = str(random.choice(["s", "ms", "us", "ns"]))
    spacing = random.choice([86400, 3600, 1, 0.125])
    seconds = random.integers(-1e8 / spacing, 1e9 / spacing, rows) * spacing
    cells = pd.Series(pd.to_datetime((seconds * 1000).astype(int), unit="ms", utc=True)).dt.as_unit(unit)
    zone = random.choice([None, "UTC", "Asia/Kolkata", "America/New_York"])
    return cells.dt.tz_convert(zone)


def words(random, rows):
    return random.choice(random.choice(WORDS, random.integers(2, 6), replace=False), rows)


KINDS = [
    lambda random, rows: random.normal(random.choice([0, 1e9]), 10 ** random.uniform(-3, 5), rows),
    lambda random, rows: random.normal(size=rows).round(3),
    lambda random, rows: np.where(random.random(rows) < 0.05, np.inf, random.random(rows)),
    lambda random, rows: pd.array(random.integers(-5, 10 ** random.integers(1, 10), rows), "Int64"),
    lambda random, rows: 1000 + random.permutation(rows),
    lambda random, rows: np.full(rows, 7.5),
    lambda random, rows: pd.array(random.random(rows) < 0.5, "boolean"),
    words,
    lambda random, rows: pd.Categorical(words(random, rows)),
    lambda random, rows: pd.Categorical(random.integers(100, 104, rows)),
    lambda random, rows: [f"guest {i}" for i in range(rows)],
    instants,
    lambda random, rows: instants(random, rows).dt.date,
    lambda random, rows: [datetime.time(*random.integers(0, 24, 3)) for _ in range(rows)],
]


def random_frame(random, rows=60):
    kinds = [KINDS[1], *random.choice(KINDS, random.integers(0, 7))]
    names = random.choice(NAMES, len(kinds), replace=False).tolist()
    frame = pd.DataFrame({name: kind(random, rows) for name, kind in zip(names, kinds, strict=True)})
    has_gaps = random.random(frame.shape) < random.choice([0, 0.2], len(kinds))
    has_gaps[random.integers(rows - 1)] |= random.random() < 0.3
    has_gaps[-2] = False  # two rows of gaps at the end are what a spreadsheet leaves there
    return frame.mask(has_gaps)


class Frames(Quiet, WithFolder):
    def by_the_command(self, path):
        job = ["--weights", self.folder / "w", "--stage", "v1", "--threads", 1]
        return [row["values"][0] for row in result_of("predict", *job, path)["predictions"]]

    def test_a_random_frame_gives_the_same_answers_through_every_door(self):
        warnings.simplefilter("ignore", Note)
        for seed in range(60):
            random = np.random.default_rng(seed)
            frame = random_frame(random)
            with self.subTest(seed, kinds=frame.dtypes.to_dict()):
                model = Regressor(epochs=2, **EXACT).fit(frame, random.normal(size=len(frame)))
                model.save(self.folder / "w")
                other = pl.from_pandas(frame)
                frame.to_csv(self.folder / "pandas.csv", index=seed % 2 == 0)
                other.write_csv(self.folder / "polars.csv")
                for answers in [
                    self.by_the_command(self.folder / "pandas.csv"),
                    self.by_the_command(self.folder / "polars.csv"),
                    model.predict(other),
                    model.predict(pa.Table.from_pandas(frame, preserve_index=False)),
                ]:
                    np.testing.assert_allclose(answers, model.predict(frame), atol=1e-5)

    def test_each_library_and_the_command_train_the_same_network(self):
        warnings.simplefilter("ignore", Note)
        random = np.random.default_rng(0)
        frame = passengers()[0].astype({"deck": int})
        frame = frame.assign(when=instants(random, 300), number=np.arange(300) + 50, code=words(random, 300))
        y = random.normal(size=300)
        table = self.folder / "t.csv"
        frame.assign(target=y).to_csv(table, index=False)
        job = ["--categorical", "deck", "--epochs", 2, "--stage", "v1", "--threads", 1, "--save", self.folder / "w"]
        result_of("train", "--data", table, "--test-data", table, *job)
        for given in (frame, pl.from_pandas(frame), pl.from_pandas(frame).lazy(), pa.Table.from_pandas(frame)):
            model = Regressor(epochs=2, categorical="deck", **EXACT).fit(given, y)
            np.testing.assert_allclose(model.predict(frame), self.by_the_command(table), atol=1e-5)

    def test_durations_and_numbers_for_names_reach_the_command(self):
        random = np.random.default_rng(1)
        spans = pd.to_timedelta(random.integers(-1e9, 1e9, 50), "ms")
        frame = pd.DataFrame({420: spans, 400: random.integers(0, 5, 50)})
        model = Regressor(epochs=2, **EXACT).fit(frame, random.normal(size=50))
        model.save(self.folder / "w")
        frame[[400, 420]].to_csv(self.folder / "t.csv", index=False)
        np.testing.assert_allclose(self.by_the_command(self.folder / "t.csv"), model.predict(frame), atol=1e-5)
        np.testing.assert_array_equal(model.predict(frame.set_axis([7, 8], axis=1)), model.predict(frame))

    def test_drift_and_identifiers_are_warned_of(self):
        frame, y = passengers()
        model = Classifier(epochs=1).fit(frame, y)
        with self.assertWarnsRegex(Note, "column port: 300 of 300 rows have a category .* such as 'Lima'"):
            model.predict(frame.assign(port="Lima"))
        rows = np.column_stack([frame.fare, np.arange(300)])
        for given in (rows, rows.astype("f4")):
            with self.assertWarnsRegex(Note, "leaving out column 2, which only numbers the rows"):
                self.assertEqual(Classifier(epochs=1).fit(given, y).predict(given).shape, (300,))
            self.assertEqual(Classifier(epochs=0, numeric="2").fit(given, y).input_shape_, (2,))

    def test_load_data_reads_parquet_excel_and_json_lines_as_it_reads_csv(self):
        frame, y = passengers()
        frame = frame.astype({"deck": int}).assign(day=pd.date_range("2020-01-01", periods=300, freq="7h"), fate=y)
        frame.to_csv(self.folder / "csv", index=False)
        frame.to_parquet(self.folder / "parquet")
        frame.to_excel(self.folder / "book.xlsx", index=False)
        frame.to_json(self.folder / "lines.gz", orient="records", lines=True, date_format="iso")
        with self.assertWarnsRegex(Note, "holding out"):
            (expected, labels), _ = nnladder.load_data(self.folder / "csv", label="fate")
        self.assertTrue(expected.day.isin(frame.day).all())
        for name in ("parquet", "book.xlsx", "lines.gz"):
            with self.subTest(name), self.assertWarnsRegex(Note, "holding out"):
                (x, y), _ = nnladder.load_data(self.folder / name, label="fate")
                pd.testing.assert_frame_equal(x, expected)
                np.testing.assert_array_equal(y, labels)
                with self.assertRaisesRegex(ValueError, f"{name}: has no column 'none'"):
                    nnladder.load_data(self.folder / name, label="none")
