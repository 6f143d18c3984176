// What a column's values make of it, and how a model then reads it.
#include <fmt/ranges.h>

#include "common/data/conform.hpp"
#include "common/data/dates.hpp"
#include "common/data/spelling.hpp"
#include "common/error.hpp"
#include "common/random.hpp"
#include "common/text.hpp"
#include "tests/cases.hpp"
#include "tests/tables.hpp"

namespace nnladder::test {
namespace {

constexpr double kDay = 86400;
constexpr double kFebruary13 = 1581552000;  // of 2020, a Thursday

// Beside a column that is always of use.
Dataset with_column(const Names& cells, const Overrides& overrides, Notes& notes) {
  const auto row = [&](int i) { return fmt::format("\"{}\",{}.5,{}", cells[i], i % 7, i % 2); };
  return table(rows("x,a,label\n", static_cast<int>(cells.size()), row), {.overrides = overrides}, notes);
}

Column column_of(const Names& cells, const Overrides& overrides = {}) {
  Notes notes;
  return with_column(cells, overrides, notes).table.columns.front();
}

template <class Cell>
Names cells_from(int count, const Cell& cell) {
  Names cells(count);
  for (int i = 0; i < count; ++i) cells[i] = fmt::to_string(cell(i));
  return cells;
}

std::vector<float> encoded(std::string_view text, const Schema& model) {
  Dataset data = for_prediction(text, model);
  conform(data, model);
  return inputs_of(data, model);
}

TEST(Cell, ThatIsBareReadsAsItDoesWithASign) {
  Random random(0);
  for (int trial = 0; trial < 20000; ++trial) {
    std::string cell;
    for (int i = random.between(1, 17); i > 0; --i) cell += static_cast<char>('0' + random.between(0, 9));
    if (trial % 3 > 0)
      cell.insert(random.between(1, static_cast<int>(cell.size())), trial % 3 == 1 ? "." : ",");
    const NumberReadings bare = read_number(cell);
    const NumberReadings signed_one = read_number('+' + cell);  // which takes the long way
    ASSERT_EQ(bare.with_point, signed_one.with_point) << cell;
    ASSERT_EQ(bare.with_comma, signed_one.with_comma) << cell;
  }
}

TEST(Dates, AreTheSameInstantHoweverTheyAreWritten) {
  for (const char* cell : {"2020-02-13", "2020/2/13", "13/02/2020", "2/13/2020", "2/13/20", "13.02.2020",
                           "13.02.20", "13-Feb-20", "13 February 2020", "Feb 13, 2020",
                           "Thursday, February 13, 2020", "2020-02-13T00:00:00.000000000"}) {
    const Column column = column_of({cell, "NA"});
    EXPECT_TRUE(column.is_date) << cell;
    EXPECT_EQ(column.numbers.at(0), kFebruary13) << cell;
  }
  for (const char* cell :
       {"2020-02-13 13:45:30.25", "2020-02-13T13:45:30.250Z", "2020-02-13 22:45:30.25+09:00",
        "2020-02-14T00:15:30.25+1030", "2/13/2020 1:45:30.25 PM", "Thu, 13 Feb 2020 08:45:30.25 -0500",
        "2020-02-13 13:45:30.25 UTC", "2020-02-13 08:45:30.25 EST", "2020-02-13 14:45:30.25 GMT+0100"})
    EXPECT_EQ(column_of({cell, ""}).numbers.at(0), kFebruary13 + 49530.25) << cell;
  EXPECT_EQ(column_of({"12:30 AM", "13:45:01", "2 days 03:00:00", "-1 days +23:00:00", "1 days"}).numbers,
            (std::vector<double>{1800, 49501, 183600, -3600, kDay}));
  for (const char* cell : {"1.2.10", "2020-02-30", "10-20", "May", "3:1", "1/2"})
    EXPECT_TRUE(column_of({cell, cell, ""}).is_text()) << cell;
}

TEST(Dates, MayBeEightDigits) {
  const Dataset train = table("x,label\n20200213,p\n20200301,q\n");
  EXPECT_EQ(cells_of(train).at(0), kFebruary13);
  EXPECT_EQ(encoded("x\n20200213\n", fitted(train)), encoded("x\nThu Feb 13 00:00:00 2020\n", fitted(train)));
  for (const Names& cells : {Names{"20200213", "20200214"}, Names{"20200213", "20200332"}})
    EXPECT_FALSE(column_of(cells).is_date);
}

TEST(Dates, ComeBackFromTheirOwnDescription) {
  Random random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const double seconds = std::floor(2e10 * (random.uniform() - 0.5));
    ASSERT_EQ(read_date(describe_date(seconds))[0], seconds) << describe_date(seconds);
  }
  EXPECT_EQ(calendar_place(kFebruary13 + 7200), (CalendarPlace{2, 3, 1}));
  EXPECT_EQ(calendar_place(-1), (CalendarPlace{23, 2, 11}));
}

TEST(Dates, ThatCouldBeSwappedNeedProofOrAFlagOrTheModel) {
  const Names doubtful{"01/02/2020", "02/01/2020"};
  EXPECT_REFUSAL(column_of(doubtful), InputError,
                 "line 2, column 1 (x): '01/02/2020' may have its day or its month first");
  EXPECT_EQ(column_of(doubtful, {.date_order = DateOrder::kDayFirst}).numbers.at(0), kFebruary13 - 12 * kDay);
  EXPECT_EQ(column_of({"02/01/2020", "02/13/2020"}).numbers.at(0), kFebruary13 - 12 * kDay);
  EXPECT_REFUSAL(column_of({"13/02/2020", "14/02/2020", "02/15/2020"}), InputError,
                 "'02/15/2020' is no date in the order dmy");
  const Schema model = fitted(table("x,label\n13/02/2020,p\n14/02/2020,q\n"));
  EXPECT_EQ(cells_of(for_prediction("x\n01/02/2020\n", model)), std::vector{kFebruary13 - 12 * kDay});
  EXPECT_EQ(cells_of(for_prediction("x\n02/01/2020\n02/13/2020\n", model)).at(0), kFebruary13 - 12 * kDay);
  Names stray(20, "2020-02-13");
  stray[4] = "soon";
  EXPECT_REFUSAL(column_of(stray), InputError, "line 6, column 1 (x): 'soon' is not a date");
}

TEST(Dates, BringTheCalendarsPartsThatVaryAndRecur) {
  const auto parts = [](int count, double step) {
    Notes notes;
    const Names cells = cells_from(count, [=](int i) { return describe_date(kFebruary13 + i * step); });
    const auto calendar = fitted(with_column(cells, {}, notes)).columns.front().calendar;
    return std::array{calendar[0].size(), calendar[1].size(), calendar[2].size()};
  };
  using Sizes = std::array<std::size_t, 3>;
  EXPECT_EQ(parts(100, kDay), (Sizes{0, 7, 0}));
  EXPECT_EQ(parts(100, 7 * kDay), (Sizes{0, 0, 12}));
  EXPECT_EQ(parts(10, 6 * 3600), (Sizes{4, 0, 0}));
  const Schema model = fitted(table("x,label\n2020-02-13,p\n2020-02-25,q\n"));  // a Thursday and a Tuesday
  EXPECT_EQ(encoded("x\n2020-02-25\n2020-02-19\n", model), (std::vector<float>{1, 1, 0, /**/ 0, 0, 0}));
}

TEST(Categories, AreKnownInAnySpellingUnlessTrainingHadBoth) {
  const Schema model = fitted(table("x,label\n2,p\nSão Paulo,q\nStraße,p\nb,q\nB,p\n"));
  ASSERT_EQ(model.columns[0].categories, (Names{"2", "B", "Straße", "São Paulo", "b"}));
  EXPECT_EQ(encoded("x\n2.0\nSA\u0303O\u00a0 PAULO\u00a0\nSTRASSE\nb\nB\n", model),
            encoded("x\n2\nSão Paulo\nStraße\nb\nB\n", model));
  EXPECT_NE(encoded("x\nb\n", model), encoded("x\nB\n", model));
  Notes notes;
  fit_schema(table("x,label\nb,yes\nB,Yes\n", {}, notes), true, notes);
  EXPECT_NE(said(notes).find("classes, unless you spell them alike: 'Yes' and 'yes'"), std::string::npos)
      << said(notes);
  EXPECT_NE(said(notes).find("categories, unless you spell them alike: 'B' and 'b'"), std::string::npos)
      << said(notes);
  EXPECT_NE(plain_spelling("9007199254740993"), plain_spelling("9007199254740992"));
}

TEST(Categories, IncludeMarksAndPaddedCodesButNoEmptyCell) {
  const Column region = column_of({"None", "NA", "EU", ""});
  EXPECT_EQ(region.words, (Names{"None", "NA", "EU"}));
  EXPECT_EQ(region.codes.back(), -1);
  EXPECT_EQ(column_of({"None", "NA", "NA"}).words.size(), 2U);
  EXPECT_EQ(column_of({"NA", "", "NA"}).name, "a");
  EXPECT_EQ(column_of({"007", "120", "007"}).words, (Names{"007", "120"}));
  EXPECT_EQ(column_of({"007", "120", "007"}, {.numeric = {"x"}}).numbers, (std::vector<double>{7, 120, 7}));
  EXPECT_EQ(column_of({"7", "120", "7"}, {.categorical = {"1"}}).words, (Names{"7", "120"}));
  EXPECT_TRUE(
      column_of(cells_from(100, [](int i) { return i % 50 == 0 ? "4+" : std::to_string(i % 4); })).is_text());
  EXPECT_REFUSAL(column_of({"1", "2"}, {.categorical = {"x"}, .numeric = {"first"}}), InputError,
                 "both name column x");
}

TEST(Categories, TakeAGapAsTheOtherProgramWroteIt) {
  const Schema from_r = fitted(table("x,label\nNA,p\nred,q\n"));
  EXPECT_EQ(encoded("x,z\n,1\n", from_r), encoded("x\nNA\n", from_r));
  const Schema from_pandas = fitted(table("x,label\n,p\nred,q\nblue,q\n"));
  EXPECT_EQ(encoded("x\nNA\n", from_pandas), (std::vector<float>{0, 0, 1}));
}

TEST(Numbers, MayShareAUnitOrBeInfinite) {
  Notes notes;
  const Dataset data =
      with_column(cells_from(30, [](int i) { return fmt::format("{}.5 mm", i); }), {}, notes);
  EXPECT_EQ(data.table.columns[0].numbers[3], 3.5);
  EXPECT_EQ(cells_of(for_prediction("x,a\n2 mm,1\n3,1\n", fitted(data))), (std::vector<double>{2, 1, 3, 1}));
  EXPECT_REFUSAL(for_prediction("x,a\n2 cm,1\n", fitted(data)), InputError, "'2 cm' is not a number");
  notes.clear();
  EXPECT_EQ(with_column({"1", "inf", "-Infinity"}, {}, notes).table.columns[0].missing(), 2U);
  EXPECT_EQ(said(notes), "column x is infinite in 2 of 3 rows, which count as gaps there (t.csv: line 3)\n");
}

TEST(Identifiers, AreKnownByTheirValues) {
  Random random(2);
  const auto verdict = [](const Names& cells, const Overrides& overrides = {}) {
    Notes notes;
    const Dataset data = with_column(cells, overrides, notes);
    fit_schema(data, true, notes);
    return !data.dropped.empty() ? "left out" : notes.empty() ? "kept" : "named";
  };
  const Names running = cells_from(500, [](int i) { return 1000 + i * 7 % 500; });
  EXPECT_STREQ(verdict(running), "left out");
  EXPECT_STREQ(verdict(running, {.numeric = {"x"}}), "kept");
  EXPECT_STREQ(verdict(cells_from(500, [&](int i) { return 5 * i + random.between(0, 4); })), "left out");
  EXPECT_STREQ(verdict(cells_from(500, [](int i) { return i % 490; })), "left out");  // with a few copies
  EXPECT_STREQ(verdict(cells_from(500, [](int i) { return fmt::format("{:05}", i); })), "left out");
  EXPECT_STREQ(verdict(cells_from(500, [](int i) { return 99991 * i; })), "named");
  EXPECT_STREQ(verdict(cells_from(500, [](int i) { return i + 0.5; })), "kept");
  for (int trial = 0; trial < 300; ++trial) {
    const int range = random.between(2, 20000);
    ASSERT_STRNE(verdict(cells_from(random.between(20, 600), [&](int) { return random.between(0, range); })),
                 "left out")
        << trial;
  }
  const auto store = [](int i) { return fmt::format("s{},{}.5,{}", i % 5, i, i % 2); };
  EXPECT_TRUE(table(rows("store_id,a,label\n", 100, store)).dropped.empty());
  const auto line = [](int i) { return fmt::format("{},{}", i, 3 * i + 7); };
  EXPECT_EQ(table(rows("t,height\n", 200, line)).targets.at(1), 10);
}

TEST(AColumnThatNeverVaried, HasNoSay) {
  const Schema model =
      fitted(table("n,w,g,a,label\n7,k,,1,p\n7,k,,2,q\n", {.overrides = {.categorical = {"w"}}}));
  EXPECT_EQ(encoded("n,w,a\n1e9,other,2\n", model), encoded("n,w,a\n7,k,2\n", model));
}

TEST(OneHotInputs, AreStoredAsOneValueForEachColumn) {
  const auto row = [](int i) { return fmt::format("w{},v{},{}", i % 2500, i % 241, i % 3); };
  Dataset data = table(rows("w,v,label\n", 10000, row));
  const Schema model = fitted(data);
  conform(data, model);
  EXPECT_EQ(model.shape.size(), 2500 + 241);
  EXPECT_EQ(data.floats.size(), 2U * 10000);
}

}  // namespace
}  // namespace nnladder::test
