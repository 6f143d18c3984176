#include "common/formats/table.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <numeric>

#include "common/data/classes.hpp"
#include "common/data/fit_schema.hpp"
#include "common/data/hold_out.hpp"
#include "common/error.hpp"
#include "common/random.hpp"
#include "tests/cases.hpp"

namespace nnladder::test {
namespace {

using Names = std::vector<std::string>;

Dataset table(std::string_view text, const ReadOptions& options = {}) {
  Notes notes;
  return read_table({text.begin(), text.end()}, "t.csv", options, notes);
}

// The features as they were read, row by row.
std::vector<double> cells_of(const Dataset& data) {
  std::vector<double> cells;
  for (int row = 0; row < data.count; ++row) {
    for (const Column& column : data.table.columns) cells.push_back(column.numbers.at(row));
  }
  return cells;
}

Schema fitted(const Dataset& train) {
  Notes notes;
  return fit_schema(train, true, notes);
}

template <class Row>
std::string rows(std::string text, int count, const Row& row) {
  for (int i = 0; i < count; ++i) text += row(i) + '\n';
  return text;
}

TEST(Table, IsTheSameHoweverItWasSaved) {
  std::string utf16 = "\xff\xfe";
  for (const char c : std::string_view("a\tb\tkind\r\n1.5\t-2\tx\r\n3\t4\t\xe9\r\n")) utf16 += {c, '\0'};
  for (const std::string& text : Names{
           "a,b,kind\n1.5,-2,x\n3,4,é\n", "1.5,-2,x\n3,4,é", "label,a,b\nx,1.5,-2\né,3,4\n",
           "a,target,b\r1.5,x,-2\r3,é,4\r", "\xef\xbb\xbfsep=;\r\na;b;kind\r\n1,5;-2;x\r\n;;\r\n3;4;é\r\n",
           "a,,b,kind\n1.5,,-2,x\n3,,4,é\n", "1,5;-2;x\n3;4;\xe9\n", utf16,
           "My table,,\n\n# made on Monday\na,b,kind,,\n 1.5 , -2 , x ,,\n+3,4e0,é,,\n\n",
           "\"a, in\ncm\",\"b \"\"\",kind\n\"1,5\",\"-2\",\"x\"\n3,4,é\n", ",a,b,kind\n0,1.5,-2,x\n1,3,4,é\n",
           "Id|a|b|kind\n7|1.5|-2|x\n8|3|4|é\n", "  a    b  kind\n1.5   -2  x\n  3\t 4  é\n",
           "# a b kind\n1.5e+00 -2.0e+00 x\n3.0e+00 4.0e+00 é\n",
           "\"a\" \"b\" \"kind\"\n\"1\" 1.5 -2 \"x\"\n\"2\" 3 4 \"é\"\n",
           "a,b,kind\n$1.50,(2),x\n300%,4,é\n"}) {
    const Dataset data = table(text);
    EXPECT_EQ(cells_of(data), (std::vector<double>{1.5, -2, 3, 4})) << text;
    EXPECT_EQ(data.classes, (Names{"x", "é"})) << text;
    EXPECT_EQ(data.labels, (std::vector{0, 1})) << text;
  }
}

TEST(Table, NamesLineAndColumn) {
  for (const auto& [text, message] : std::vector<std::pair<const char*, const char*>>{
           {"a,b,label\n1,2,x\n\n3,oops,y\n", "line 4, column 2 (b): 'oops' is not"},
           {"a,b,label\n1,2,x\n3,inf,y\n", "'inf' is not a finite"},
           {"oops,2.5,1,x\n1,2,3,y\n4,5,6,x\n5,5,5,y\n", "line 1, column 1: 'oops' is not"},
           {"a,b,kind\n1.5,2.5,\n3.5,4.5,\n", "cannot tell which column holds the labels"},
           {"a,a,label\n1,2,x\n3,4,y\n", "columns 1 and 2 are both called 'a'"},
           {"label,pixels\n1,0 1 2 3 4\n0,4 3 2 1 0\n", "several numbers in each cell"},
           {"0.5,1,0\n1.5,0,1\n2.5,1,0\n", "columns 2 to 3 are one-hot"},
           {"a,b,label\n1,2,x\n1,2,x\n3,4\n", "line 4, column 3 (label): this row has 2 cells"},
           {"a,b,label\n1,2,x\n3,\"1,234\",y\n", "'1,234' may have a decimal mark or a thousands mark"},
           {"a,b,label\n1,2,x\n3,4,\n", "the label is missing"},
           {"label,a\nx,1\ny,2\nTotal,3\n", "row of totals"},
           {"a,b\n1,\"x\n", "line 2: a quote is never closed"},
           {"1,5,0\n2,6,1\n1,7,1\n2,8,0\n", "give `label`"}}) {
    EXPECT_REFUSAL(table(text), InputError, message);
  }
}

TEST(Table, PointsOutALoneLabel) {
  std::string text = "a,label\n1,Cat\n";
  for (int i = 0; i < 10; ++i) text += "1,cat\n2,dog\n";
  Notes notes;
  read_table({text.begin(), text.end()}, "t.csv", {}, notes);
  ASSERT_EQ(notes.size(), 1U);
  EXPECT_EQ(notes[0].text(), "t.csv: only one row has the label 'Cat'; is it misspelled?");
}

TEST(Table, TakesTheLabelThatIsAskedFor) {
  const char* text = "a,b,c\n1,5,0\n2,6,1\n";
  for (const char* label : {"b", "B", "2"}) EXPECT_EQ(table(text, {label}).classes, (Names{"5", "6"}));
  EXPECT_EQ(table(text, {.label = "last", .task = {Task::kRegression}}).targets, (std::vector<float>{0, 1}));
  EXPECT_REFUSAL(table(text, {"d"}), InputError, "has no column 'd'");
}

TEST(Table, IsStandardizedFromTheTrainingRows) {
  const Dataset train = table("a,b,y\n1,7,10.5\n3,7,30.5\n");
  Dataset test = table("a,b,y\n5,8,0.5\n");
  conform(test, fitted(train));
  EXPECT_EQ(test.floats, (std::vector<float>{3, 1}));
  EXPECT_EQ(test.targets, std::vector<float>{-2});
}

TEST(Table, EncodesTextAndGapsAsTheTrainingRowsHadThem) {
  const Schema schema = fitted(table("a,colour,label\n1,red,x\nNA,blue,y\n3,red,x\n?,,y\n"));
  Dataset test = table("colour,a\nred,3\ngreen,\n,1\n", ReadOptions().matching(schema));
  conform(test, schema);
  // a, a is missing, blue, red, colour is missing
  EXPECT_EQ(test.floats, (std::vector<float>{1, 0, 0, 1, 0, /**/ 0, 1, 0, 0, 0, /**/ -1, 0, 0, 0, 1}));
}

TEST(Table, NeverTakesTextForTheLabelUnasked) {
  const auto row = [](int i) {
    return fmt::format("{},{},0.{},{}", i % 2 == 0 ? "M" : "F", 0.5 * i, i, i % 3);
  };
  EXPECT_REFUSAL(table(rows("", 30, row)), InputError, "cannot tell which column holds the labels (1 or 4?)");
  const Dataset data = table(rows("a,site,grade,remark\n", 30, [](int i) {
    return fmt::format("{},{},{},ok", 0.5 * i, i % 2 == 0 ? "north" : "south", i % 3);
  }));
  EXPECT_EQ(data.target_name, "grade");
  EXPECT_EQ(data.dropped, Names{"remark"});
}

TEST(Table, LeavesOutWhatOnlyNamesTheRows) {
  const auto row = [](int i) { return fmt::format("{},{},person {},{}", i * 7 % 30 + 1, 0.5 * i, i, i % 2); };
  EXPECT_EQ(table(rows("n,a,name,label\n", 30, row)).dropped, (Names{"n", "name"}));
  EXPECT_EQ(table(rows("", 30, row)).dropped, (Names{"1", "3"}));
  EXPECT_EQ(table(rows("n,a,name,label\n", 30, [](int i) { return fmt::format("0.{},1,2,{}", i, i % 2); }),
                  {.drop = {"a,3"}})
                .dropped,
            (Names{"a", "name"}));
}

TEST(Table, ReadsOneHotLabelsThatAreAskedFor) {
  const Dataset data = table("a,cat,dog\n0.5,0,1\n1.5,1,0\n", {"cat,dog"});
  EXPECT_EQ(data.classes, (Names{"cat", "dog"}));
  EXPECT_EQ(data.labels, (std::vector{1, 0}));
}

TEST(Table, TellsWholeNumberTargetsFromClasses) {
  const auto with_values = [](int distinct) {
    return table(rows("a,price\n", 120,
                      [=](int i) { return fmt::format("{},{}", 0.5 * i, 100 + 7 * (i % distinct)); }));
  };
  EXPECT_EQ(with_values(5).classes.size(), 5U);
  EXPECT_REFUSAL(with_values(40), InputError, "give `loss` mse");
  EXPECT_EQ(with_values(100).target_width, 1);
  EXPECT_EQ(table("a,price\n0.5,\"1,234.50\"\n1.5,\"2,000\"\n", {"price"}).targets,
            (std::vector<float>{1234.5, 2000}));
}

TEST(Table, OfSixtyFourWholeNumbersIsNoPicture) {
  Random random(1);
  const Dataset data = table(rows("", 200,
                                  [&](int i) {
                                    std::string row;
                                    for (int c = 0; c < 64; ++c)
                                      row += std::to_string(random.between(0, 5)) + ',';
                                    return row + (i % 2 == 0 ? "yes" : "no");
                                  }),
                             {"last"});
  EXPECT_EQ(data.shape, (Shape{64, 1, 1}));
  EXPECT_TRUE(data.bytes.empty());
}

TEST(Table, LosesNothingToOffsetsOrToLabelsThatLookLikeNumbers) {
  Dataset data = table("time,label\n1700000000,1E5\n1700000002,10E4\n1700000000,B2\n1700000002,B2\n");
  EXPECT_EQ(data.classes, (Names{"10E4", "1E5", "B2"}));
  conform(data, fitted(data));
  EXPECT_EQ(data.floats, (std::vector<float>{-1, 1, -1, 1}));
}

TEST(Table, IsReadForTheFirstReleasesModelsAsThatReadIt) {
  Schema model;
  model.shape = {2, 1, 1};
  model.bytes = false;
  model.first_release = true;
  model.classes = {"100000", "B2"};
  const Dataset bare = table("0.5,1E5,0\n1.5,B2,1\n2.5,B2,1\n3.5,1E5,0\n", ReadOptions().matching(model));
  EXPECT_EQ(bare.classes, model.classes);
  model.columns = {{"a", 0}, {"a", 1}};
  EXPECT_EQ(cells_of(table("a,label,a\n1,B2,2\n", ReadOptions().matching(model))),
            (std::vector<double>{1, 2}));
}

TEST(HoldOut, KeepsEachClassesShareAndEachSampleInOneFold) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    Random random(seed);
    Dataset all;
    all.count = random.between(50, 300);
    all.classes = {"a", "b", "c", "d"};
    all.floats.edit().resize(all.count);
    std::iota(all.floats.edit().begin(), all.floats.edit().end(), 0.0F);
    for (int i = 0; i < all.count; ++i)
      all.labels.push_back(std::min(random.between(0, 3), random.between(0, 3)));
    const std::vector<int> sizes = class_sizes(all);
    const auto expect_share = [&](const Dataset& part) {
      const std::vector<int> held = class_sizes(part);
      for (std::size_t c = 0; c < sizes.size(); ++c)
        EXPECT_NEAR(held[c], 1.0 * sizes[c] * part.count / all.count, 1.5) << seed;
    };
    const Parts parts = hold_out(all, all.count / 5, true);
    expect_share(parts.held);
    EXPECT_EQ(parts.kept.count, all.count - all.count / 5);
    std::vector<float> seen;
    for (int fold = 0; fold < 4; ++fold) {
      const Dataset part = hold_out_fold(all, fold, 4).held;
      expect_share(part);
      seen.insert(seen.end(), part.floats.begin(), part.floats.end());
    }
    std::ranges::sort(seen);
    EXPECT_EQ(seen, all.floats) << seed;
  }
}

TEST(FarSamples, AreFoundInEveryPieceOfBorrowedFloats) {
  constexpr int kFeatures = 1000;
  Dataset data;
  data.shape = {kFeatures, 1, 1};
  data.count = 2500;
  std::vector<float> floats(std::size_t{kFeatures} * data.count);
  floats[3] = floats.back() = floats[std::size_t{1500} * kFeatures] = 2000;
  data.floats = Values<float>::borrowing(floats);
  Schema schema;
  schema.shape = data.shape;
  schema.bytes = false;
  schema.features = {std::vector<double>(kFeatures), std::vector<double>(kFeatures, 1e-3)};
  conform(data, schema);
  EXPECT_EQ(far_samples(data, schema), (std::vector{0, 1500, 2499}));
}

}  // namespace
}  // namespace nnladder::test
