"""The same samples give the same network, however they are held; and what cannot be samples is refused."""

import datetime
import decimal
import enum
import subprocess
import sys

import nnladder
import numpy as np
import pandas as pd
from nnladder import Classifier, Note, Regressor
from nnladder._inputs import as_array_or_frame
from samples import EXACT, Quiet, passengers, pictures, points
from scipy import sparse

TYPES = ["u1", "i2", "u2", "i4", "i8", "u8", "f2", "f4", "f8", ">f4", ">i4", "g", "O"]


def probabilities(x, y, model="mlp"):
    return Classifier(model, epochs=2, **EXACT).fit(x, y).predict_proba(x)


def inputs_of(model):
    return model._trained.network.members()[0].layers()[0].input.channels


def in_any_layout(x, random):
    x = x.astype(random.choice(TYPES))
    kind = random.integers(6)
    if kind == 0:
        return np.asfortranarray(x)
    if kind == 1:
        return np.repeat(x, 2, axis=-1)[..., ::2]
    if kind == 2:
        return x[::-1].copy()[::-1]
    if kind == 3 and x.dtype != object:
        return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)  # read-only and not aligned
    return x.tolist() if kind == 4 else x


class Arrays(Quiet):
    def test_pictures_of_any_type_and_layout(self):
        random = np.random.default_rng(0)
        for trial in range(40):
            x, y = pictures(30, (random.choice([1, 3, 4]), *random.integers(6, 12, 2)), trial)
            forms = [x, x.transpose(0, 2, 3, 1)] + [x[:, 0]] * (x.shape[1] == 1)
            given = in_any_layout(forms[random.integers(len(forms))], random)
            with self.subTest(trial):
                np.testing.assert_array_equal(probabilities(given, y, "cnn"), probabilities(x, y, "cnn"))

    def test_rows_of_any_type_and_layout(self):
        random = np.random.default_rng(1)
        for trial in range(40):
            x, y = random.integers(0, 200, (30, random.integers(1, 9))), np.arange(30) % 2
            with self.subTest(trial):
                np.testing.assert_array_equal(probabilities(in_any_layout(x, random), y), probabilities(x / 1, y))
        np.testing.assert_array_equal(probabilities(sparse.csr_matrix(x), y), probabilities(x, y))

    def test_integers_beyond_a_byte_keep_their_values(self):
        for least in (-1, 227, 2**30):
            x, y = least + np.arange(30).reshape(-1, 1), np.arange(30) % 2
            with self.subTest(least):
                np.testing.assert_array_equal(probabilities(x, y), probabilities(x / 1, y))

    def test_a_contiguous_array_reaches_the_library_as_it_is(self):
        for kind in ("u1", "f4", "f8"):
            x = np.ones((5, 8, 8), kind)
            self.assertIs(as_array_or_frame(x), x)

    def test_fit_makes_no_copy_of_bytes_or_floats(self):
        script = """if True:
            import resource, sys
            import numpy as np
            from nnladder import Classifier
            peak = lambda: 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            kind, rows = sys.argv[1], int(sys.argv[2])
            random = np.random.default_rng(0)
            x = random.integers(0, 256, (rows, 50, 50), "u1") if kind == "u1" else random.random((rows, 2500), "f4")
            y = np.arange(rows) % 2
            Classifier("dense2", epochs=1).fit(x[:500], y[:500])
            before = peak()
            Classifier("dense2", epochs=1).fit(x, y)
            print((peak() - before) / x.nbytes)
        """
        for kind, rows in (("u1", "80000"), ("f4", "20000")):
            with self.subTest(kind):
                self.assertLess(float(subprocess.check_output([sys.executable, "-c", script, kind, rows])), 0.25)

    def test_the_callers_arrays_are_not_changed(self):
        x, y = points()
        x = x.astype("f4")
        before = x.copy(), y.copy()
        Regressor(epochs=1).fit(x, y).predict(x)
        np.testing.assert_equal((x, y), before)

    def test_rows_of_pixels_are_pictures_and_other_rows_are_not(self):
        (x, y), _ = nnladder.load_data()
        x, y = x[:500], y[:500]
        rows = x.reshape(500, -1)
        for given in (rows, rows / 1, pd.DataFrame(rows).add_prefix("pixel")):
            np.testing.assert_array_equal(probabilities(given, y), probabilities(x, y))
        for given in (rows / 255, pd.DataFrame(rows / 255)):
            np.testing.assert_allclose(probabilities(given, y), probabilities(x / 255, y), atol=1e-4)
        random = np.random.default_rng(0)
        for table in (random.normal(size=(500, 64)), random.integers(0, 2, (500, 1024))):
            self.assertEqual(Classifier(epochs=0).fit(table, y).input_shape_, table.shape[1:])

    def test_real_pictures_are_standardized_by_channel(self):
        random = np.random.default_rng(2)
        for count in (2, 7, 50, 4000):  # the last is shared among threads
            x, y = pictures(count, (random.integers(1, 4) if count < 4000 else 3, 10, 12), count)
            x = (x * random.uniform(0.01, 2, (x.shape[1], 1, 1)) + 1000).astype("f4")
            steps = Classifier("dense2", epochs=0).fit(x, y % 2)._trained.network.preprocessing()
            np.testing.assert_allclose(steps.means, x.mean((0, 2, 3), float), rtol=1e-12)
            np.testing.assert_allclose(steps.deviations, x.std((0, 2, 3), float), rtol=1e-9)

    def test_large_values_keep_their_differences(self):
        y = np.arange(100) % 2
        for x in (1_700_000_000_000 + y, 50_000 + 1e-4 * y, np.datetime64("2024-01-01T00:00:00") + y):
            self.assertEqual(Classifier().fit(x[:, None], y).score(x[:, None], y), 1)

    def test_pixels_on_another_scale_are_not_silently_answered(self):
        x, y = pictures()
        with self.assertWarnsRegex(Note, "reach 249, but the model was trained on pixels from 0 to 0.97"):
            Classifier(epochs=1).fit(x / 255, y).predict(x)
        with self.assertRaisesRegex(ValueError, "takes whole numbers from 0 to 255"):
            Classifier(epochs=1).fit(x, y).predict(x / 255)

    def test_rows_cannot_stand_for_colour_pictures(self):
        x, y = pictures()
        last = x.transpose(0, 2, 3, 1)
        model = Classifier(epochs=1).fit(last, y)
        np.testing.assert_array_equal(model.predict_proba(x), model.predict_proba(last))
        self.assertRaisesRegex(ValueError, "but fit took pictures", model.predict, last.reshape(len(x), -1))
        self.assertRaisesRegex(ValueError, "3x10x12, but these are 3x12x10", model.predict, x.transpose(0, 1, 3, 2))

    def test_bad_samples_are_refused(self):
        y = [0, 1]
        for x, text in [
            (np.ones(2), r"shape \(2,\).*Reshape"),
            (np.ones((2, 2, 2, 2, 2)), "3 or 4 dimensions"),
            (np.ones((2, 0)), "0 feature"),
            (pd.DataFrame(index=[0, 1]), "0 feature"),
            (np.ones((3, 2)), "X has 3, and y is"),
            ([[1, 2], [3]], "inhomogeneous"),
            ([[1, 2], [3, 1e300]], "sample 2, column 2: 1e\\+300 is not a finite"),
            (np.full((2, 3, 3), np.nan), "picture 1 .* holds NaN"),
            (np.full((2, 3, 3), "a"), "must be real numbers"),
            (np.ones((2, 2), complex), "Complex"),
            (np.full((2, 2), np.nan), "no columns to learn from"),
            (pd.DataFrame(np.eye(2), columns=["a", "a"]), "two columns are called 'a'"),
            (pd.DataFrame({"a": [[1, 2], [3, 4]]}), "column 'a' holds a list"),
            ("data.csv", "load_data"),
        ]:
            with self.subTest(text), self.assertRaisesRegex(ValueError, text):
                Classifier().fit(x, y)


class Tables(Quiet):
    def test_text_categories_and_gaps_are_learned_from(self):
        model = Classifier().fit(*passengers())
        self.assertGreater(model.score(*passengers(seed=1)), 0.98)
        self.assertEqual((model.input_shape_, inputs_of(model)), ((4,), 2 + 4 + 3 + 1))

    def test_a_column_means_the_same_in_any_of_its_types(self):
        frame, y = passengers()
        expected = probabilities(frame, y)
        for other in [
            frame.astype({"age": "Float64", "port": "string"}),
            frame.astype({"age": object, "port": "category"}),
            frame.assign(port=frame.port.astype(object).where(frame.port.notna(), " "), deck=frame.deck.astype(str)),
            frame.assign(port=" " + frame.port, fare=frame.fare.astype(str).map(decimal.Decimal)),
            frame.set_axis(frame.index[::-1]),
        ]:
            np.testing.assert_array_equal(probabilities(other, y), expected)

    def test_the_model_decides_how_new_cells_are_read(self):
        frame, y = passengers()
        model = Classifier(epochs=2, **EXACT).fit(frame, y)
        expected = model.predict_proba(frame)
        for other in [
            frame.astype({"deck": float}),
            frame.astype({"fare": str}),
            frame.assign(deck=frame.deck.cat.reorder_categories([3, 1, 2])),
        ]:
            np.testing.assert_array_equal(model.predict_proba(other), expected)
        for row in range(20):  # alone, a gap has no type
            one = pd.DataFrame([frame.iloc[row].to_dict()])
            np.testing.assert_allclose(model.predict_proba(one), expected[row : row + 1], atol=1e-6)
        with self.assertRaisesRegex(ValueError, "\\(fare\\): 'free' is not a number"):
            model.predict(frame.assign(fare="free"))

    def test_lists_and_masked_arrays_keep_their_numbers_and_gaps(self):
        frame, y = passengers()
        table = frame[["age", "port", "fare"]]
        np.testing.assert_array_equal(probabilities(table.to_numpy().tolist(), y), probabilities(table, y))
        np.testing.assert_array_equal(probabilities(table.to_records(index=False), y), probabilities(table, y))
        numbers = frame[["age", "fare"]]
        masked = np.ma.masked_equal(numbers.fillna(-1).to_numpy(), -1)
        np.testing.assert_array_equal(probabilities(masked, y), probabilities(numbers, y))

    def test_dates_durations_and_truths_are_numbers(self):
        days = np.array([0, 1, np.nan, 9] * 20)
        span = pd.to_timedelta(days, "D")
        dates = pd.Timestamp("2020-01-01") + span
        truths = [None if np.isnan(day) else bool(day > 5) for day in days]
        with_weekdays = [
            (cells, 5) for cells in (dates, dates.tz_localize("Asia/Tokyo"), dates.date, dates.astype(str))
        ]
        for cells, inputs in [(span, 2), *with_weekdays, (truths, 2), (pd.Categorical(truths), 2)]:
            frame = pd.DataFrame({"when": cells})
            model = Classifier().fit(frame, days > 5)
            self.assertEqual((inputs_of(model), model.score(frame, days > 5)), (inputs, 1))

    def test_useless_columns_are_left_out_with_a_note(self):
        frame, y = passengers()
        frame = frame.astype({"deck": str})
        expected = probabilities(frame, y)
        for cells, note in [([f"guest {i}" for i in frame.index], "holds names or free text"), (np.nan, "is empty")]:
            wider = pd.concat([pd.DataFrame({"extra": cells}, frame.index), frame], axis=1)
            for given in (wider, wider.to_numpy()):
                with self.assertWarnsRegex(Note, "leaving out column .*, which " + note):
                    np.testing.assert_array_equal(probabilities(given, y), expected)

    def test_numbers_that_were_read_as_text_are_numbers_unless_declared(self):
        frame, y = passengers()
        with self.assertWarnsRegex(Note, "reading the text in column fare as numbers"):
            np.testing.assert_array_equal(probabilities(frame.astype({"fare": str}), y), probabilities(frame, y))
        codes = pd.DataFrame({"zip": pd.Categorical(np.arange(60) % 40)})
        self.assertEqual(inputs_of(Classifier(epochs=0).fit(codes, y[:60])), 40)


class Labels(Quiet):
    def test_labels_of_any_kind_come_back_as_they_were(self):
        x, y = points()
        tree = enum.Enum("Tree", "OAK ASH ELM")
        for classes in [
            [0, 2, 7],
            [10, -1, 9],
            [3.0, 1.0, 2.0],
            [2**62 + 1, 2**62, 5],
            np.array([10, 2, 1], ">i2"),
            np.array([10, 2, 1], object),
            ["10", "9", "007"],
            ["ß", "", "NA"],
            np.array(["b", "c", "a"], getattr(np.dtypes, "StringDType", lambda: str)()),
            [b"\xff", b"a", b"b"],
            [True, False, True],
            np.array(["a", 1, 2.5], object),
            list(tree),
            [datetime.date(2020, 1, day) for day in (3, 2, 1)],
            np.array(["2020", "2019", "2021"], "M8[ns]"),
        ]:
            labels = np.asarray(classes)[y]
            with self.subTest(classes):
                model = Classifier().fit(x, labels)
                self.assertEqual(model.predict(x).tolist(), labels.tolist())
                self.assertEqual(model.predict_proba(x).shape, (len(x), len(set(labels))))
                if labels.dtype != object:
                    np.testing.assert_array_equal(model.classes_, np.unique(labels))

    def test_pandas_labels(self):
        x, y = points()
        for labels in (pd.Series(y, dtype="Int64"), pd.Categorical.from_codes(y, ["c", "a", "b"]), y.astype(str)):
            self.assertEqual(Classifier().fit(x, labels).score(x, labels), 1)

    def test_rows_without_a_label_are_left_out_and_infinite_cells_are_gaps(self):
        x, y = points()
        known = np.arange(150) % 50 != 7
        for estimator, targets in [
            (Classifier(**EXACT), np.where(known, y, np.nan)),
            (Classifier(**EXACT), np.where(known, y.astype(str), None)),
            (Regressor(**EXACT), np.where(known, y, np.inf)),
        ]:
            expected = estimator.fit(x[known], targets[known]).predict(x)
            with self.assertWarnsRegex(Note, r"leaving out 3 of 150 rows, whose label is missing \(sample 8\)"):
                np.testing.assert_array_equal(estimator.fit(x, targets).predict(x), expected)
        with self.assertWarnsRegex(Note, "is infinite in 3 of 150 rows"):
            infinite = probabilities(np.where(known[:, None], x, np.inf), y)
        np.testing.assert_array_equal(infinite, probabilities(np.where(known[:, None], x, np.nan), y))

    def test_bad_targets_are_refused(self):
        for estimator, y, text in [
            (Classifier(), [None, np.nan, None], "missing, NaN or infinite in every row"),
            (Classifier(), [0.5, 1, 2], "use nnladder.Regressor"),
            (Classifier(), [1, 1, 1], "only one class"),
            (Classifier(), np.eye(3), "1d array"),
            (Classifier(), np.array([1, "1", 2], object), "two classes are called '1'"),
            (Regressor(), ["a", "b", "c"], "could not convert"),
            (Regressor(), [np.inf, np.nan, np.nan], "missing, NaN or infinite in every row"),
            (Regressor(), [0, 1e300, 1], "not a finite 32-bit number"),
            (Regressor(loss="cross-entropy"), [0, 1, 2], "needs classes"),
        ]:
            with self.subTest(text), self.assertRaisesRegex(ValueError, text):
                estimator.fit(np.eye(3), y)
