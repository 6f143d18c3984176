// From a file's bytes to its features and its label.
#include "common/data/conform.hpp"
#include "common/error.hpp"
#include "common/formats/other_formats.hpp"
#include "common/random.hpp"
#include "tests/cases.hpp"
#include "tests/tables.hpp"

namespace nnladder::test {
namespace {

TEST(Table, IsTheSameHoweverItWasSaved) {
  std::string utf16 = "\xff\xfe";
  for (const char c : std::string_view("a\tb\tkind\r\n1.5\t-2\tx\r\n3\t4\t\xe9\r\n")) utf16 += {c, '\0'};
  for (const std::string& text : Names{
           "a,b,kind\n1.5,-2,x\n3,4,é\n", "1.5,-2,x\n3,4,é", "label,a,b\nx,1.5,-2\né,3,4\n",
           "a,target,b\r1.5,x,-2\r3,é,4\r", "\xef\xbb\xbfsep=;\r\na;b;kind\r\n1,5;-2;x\r\n;;\r\n3;4;é\r\n",
           "a,,b,kind\n1.5,,-2,x\n3,,4,é\n", "1,5;-2;x\n3;4;\xe9\n", utf16,
           "My table,,\n\n# made on Monday\na,b,kind,,\n 1.5 , -2 , x ,,\n+3,4e0,é,,\n\n",
           "\"a, in\ncm\",\"b \"\"\",kind\n\"1,5\",\"-2\",\"x\"\n3,4,é\n", ",a,b,kind\n0,1.5,-2,x\n1,3,4,é\n",
           "|a|b|kind\n7|1.5|-2|x\n8|3|4|é\n", "  a    b  kind\n1.5   -2  x\n  3\t 4  é\n",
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
           {"a,b,label\n1,2,x\n3,1e39,y\n", "line 3, column 2 (b): 1e+39 is not a finite"},
           {"oops,2.5,1,x\n1,2,3,y\n4,5,6,x\n5,5,5,y\n", "line 1, column 1: 'oops' is not"},
           {"a,b,kind\n1.5,2.5,\n3.5,4.5,\n", "cannot tell which column holds the labels"},
           {"a,a,label\n1,2,x\n3,4,y\n", "columns 1 and 2 are both called 'a'"},
           {"label,pixels\n1,0 1 2 3 4\n0,4 3 2 1 0\n", "several numbers in each cell"},
           {"0.5,1,0\n1.5,0,1\n2.5,1,0\n", "columns 2 to 3 are one-hot"},
           {"a,b,label\n1,2,x\n1,2,x\n3,4\n", "line 4, column 3 (label): this row has 2 cells"},
           {"a,b,label\n1,2,x\n3,\"1,234\",y\n", "'1,234' may have a decimal mark or a thousands mark"},
           {"a,b,label\n1,2,\n3,4,\n", "the label is missing, NaN or infinite in every row"},
           {"k,a,b,label\nx,1,1,p\ny,2,1,q\nx,3,2,p\ny,4,2,q\nx,5,3,p\nSumme,15,9,\n",
            "line 7, column 2 (a): this is the sum"},
           {"a,label\n1,\x81\n2,\xe9\n",
            "is not text in WINDOWS-1252; save it as UTF-8, or give its `encoding`"},
           {"label,a\nx,1\ny,2\nTotal,3\n", "row of totals"},
           {"a,b\n1,\"x\n", "line 2: a quote is never closed"},
           {"1,5,0\n2,6,1\n1,7,1\n2,8,0\n", "give `label`"}}) {
    EXPECT_REFUSAL(table(text), InputError, message);
  }
}

TEST(Table, PointsOutALoneLabel) {
  std::string text = "a,label\n1,cot\n";
  for (int i = 0; i < 10; ++i) text += "1,cat\n2,dog\n";
  Notes notes;
  read_table({text.begin(), text.end()}, "t.csv", {}, notes);
  ASSERT_EQ(notes.size(), 1U);
  EXPECT_EQ(notes[0].text(), "t.csv: only one row has the label 'cot'; is it misspelled?");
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
  EXPECT_EQ(test.floats, (std::vector<float>{3, 0}));  // b never varied, so it has no say
  EXPECT_EQ(test.targets, std::vector<float>{-2});
}

TEST(Table, EncodesTextAndGapsAsTheTrainingRowsHadThem) {
  const Schema schema = fitted(table("a,colour,label\n1,red,x\nNA,blue,y\n3,red,x\n?,,y\n"));
  Dataset test = table("colour,a\nred,3\ngreen,\n,1\n", ReadOptions().matching(schema));
  conform(test, schema);
  // a, a is missing, blue, red, colour is missing
  EXPECT_EQ(inputs_of(test, schema),
            (std::vector<float>{1, 0, 0, 1, 0, /**/ 0, 1, 0, 0, 0, /**/ -1, 0, 0, 0, 1}));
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
  const auto price = [](int i) { return fmt::format("{},{}", 0.5 * i, 100 + i % 300); };
  EXPECT_EQ(table(rows("a,price\n", 3000, price)).target_width, 1);
  EXPECT_EQ(table(rows("a,label\n", 3000, price)).classes.size(), 300U);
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

TEST(Table, IsReadForAModelThatKnowsNoLayout) {
  Schema model;
  model.shape = {2, 1, 1};
  model.bytes = false;
  model.classes = {"100000", "B2"};
  Dataset bare = table("0.5,1E5,0\n1.5,B2,1\n2.5,B2,1\n3.5,1E5,0\n", ReadOptions().matching(model));
  conform(bare, model);
  EXPECT_EQ(bare.labels, (std::vector{0, 1, 1, 0}));
  model.columns = {{"a", 0}, {"a", 1}};
  EXPECT_EQ(cells_of(table("a,label,a\n1,B2,2\n", ReadOptions().matching(model))),
            (std::vector<double>{1, 2}));
}

TEST(Table, IsReadAsTheUserSays) {
  const Overrides german{
      .decimal = DecimalMark::kComma, .separator = ':', .header = false, .encoding = "cp1250"};
  const Dataset data = table("1.500:2,5:\xe8\n3:4:x\n", {.label = "last", .overrides = german});
  EXPECT_EQ(cells_of(data), (std::vector<double>{1500, 2.5, 3, 4}));
  EXPECT_EQ(data.classes, (Names{"x", "č"}));
  EXPECT_EQ(cells_of(table("a,label\n\"1,234\",x\n5,y\n", {.overrides = {.decimal = DecimalMark::kPoint}})),
            (std::vector<double>{1234, 5}));
  EXPECT_REFUSAL(table("a,label\n1.5,x\n5,y\n", {.overrides = {.decimal = DecimalMark::kComma}}), InputError,
                 "'1.5' does not have the mark");
  EXPECT_EQ(table("7,3,9\n1,2,0\n3,4,1\n", {.label = "9", .overrides = {.header = true}}).target_name, "9");
  EXPECT_EQ(table("1,2,3,4,5,6,x\n6,5,4,3,2,1,y\n", {.overrides = {.size = PictureSize{2, 3}}}).shape,
            (Shape{1, 2, 3}));
}

TEST(Table, MayBeAlignedWithSpacesUpToATab) {
  const Dataset data =
      table("18.0   8   307.0\t\"ford torino\"\n15.0   ?   350.0\t\"buick\"\n16.0   4   304.0\t\"buick\"\n",
            {"last"});
  EXPECT_EQ(data.table.columns.at(2).numbers, (std::vector<double>{307, 350, 304}));
  EXPECT_EQ(data.classes, (Names{"buick", "ford torino"}));
  EXPECT_EQ(cells_of(table("1 234 567\tx\n2 000 001\ty\n", {"last"})),
            (std::vector<double>{1234567, 2000001}));
}

TEST(Table, MayHaveNumbersForNames) {
  Random random(0);
  const auto spectrum = [&](int) {
    return fmt::format("{},{},{},{},{}", random.normal(), 9 + random.normal(), random.normal(),
                       random.normal(), random.normal());
  };
  const Dataset train = table(rows("400,410,420,430,440\n", 30, spectrum), {"440"});
  EXPECT_EQ(train.count, 30);
  EXPECT_EQ(cells_of(for_prediction("430,420,410,400\n4,3,2,1\n", fitted(train))),
            (std::vector<double>{1, 2, 3, 4}));
  const auto sales = [&](int) { return fmt::format("{},{}", random.between(0, 99), random.between(0, 99)); };
  EXPECT_EQ(table(rows("2019,2020\n", 30, sales), {.label = "2020", .task = {Task::kRegression}}).count, 30);
  const auto rising = [](int i) {
    return fmt::format("{},{},{},{},{}", 0.5 + i, 1.5 + i, 2.5 + i, 3.5 + i, 4.5 + i);
  };
  EXPECT_EQ(table(rows("", 30, rising)).count, 30);
}

TEST(Table, LeavesOutAndCountsRowsWithoutALabel) {
  for (const char* text : {"a,label\n1,x\n2,\n3,y\n4,?\n", "a,label\n1,0\n2,NA\n3,1.0\n4,\n",
                           "a,label\n1,0.5\n2,inf\n3,1.5\n4,#DIV/0!\n"}) {
    Notes notes;
    const Dataset data = table(text, {}, notes);
    EXPECT_EQ(cells_of(data), (std::vector<double>{1, 3})) << text;
    EXPECT_EQ(said(notes), "leaving out 2 of 4 rows, whose label is missing (t.csv: line 3)\n");
  }
  const auto row = [](int i) { return fmt::format("{},{}", 0.5 * i, i == 7 ? "" : i % 2 == 0 ? "p" : "q"); };
  EXPECT_EQ(table(rows("a,kind\n", 30, row)).count, 29);
}

TEST(Table, HasSeveralRealTargets) {
  const Dataset data = table("a,heat,cool\n1,2.5,3\n2,4,5\n", {"heat,cool"});
  EXPECT_EQ(data.targets, (std::vector<float>{2.5, 3, 4, 5}));
  EXPECT_EQ(table("cool,a,heat\n1,2,0\n", ReadOptions().matching(fitted(data))).targets,
            (std::vector<float>{0, 1}));
  EXPECT_REFUSAL(table("a,p,q\n1,1,1\n2,0,1\n", {"p,q"}), InputError, "must be one-hot");
}

TEST(Table, ToPredictKeepsEachRowOfGapsInItsPlace) {
  const Schema two = fitted(table("a,b,label\n1,2,x\n3,5,y\n"));
  using Lines = std::vector<std::size_t>;
  EXPECT_EQ(for_prediction("a,b\n,\n1,2\n\n,\n3,4\n,\n", two).lines, (Lines{2, 3, 5, 6, 7}));
  EXPECT_EQ(for_prediction("a,b\n1,2\n,\n,\n,\n", two).lines, Lines{2});  // a spreadsheet's unused rows
  const Schema one = fitted(table("my town,label\nLe Havre,x\nSan Remo,y\n"));
  const Dataset towns = for_prediction("my town\nSan Remo\n\n\"\"\nLe Havre\n", one);
  EXPECT_EQ(towns.table.columns.at(0).codes, (std::vector{0, -1, -1, 1}));
  EXPECT_EQ(cells_of(for_prediction("a\n1,5\n2\n", fitted(table("a,label\n1,x\n2,y\n")))),
            (std::vector{1.5, 2.0}));
}

TEST(Table, ToPredictMayEndInACategoryCalledTotal) {
  const Schema schema = fitted(table("kind,a,label\nTotal,1,x\nPart,2,y\nTotal,3,x\n"));
  EXPECT_EQ(for_prediction("kind,a\nPart,1\nTotal,2\n", schema).count, 2);
  EXPECT_REFUSAL(for_prediction("kind,a\nPart,1\nSum,2\n", schema), InputError, "row of totals");
}

TEST(OtherFormats, AreNamedAndTablesAreNot) {
  using namespace std::string_literals;
  for (const auto& [bytes, name] :
       std::vector<std::pair<std::string, const char*>>{{"PAR1\x15\4\0"s, "Parquet"},
                                                        {"PK\3\4\0 xl/workbook.xml"s, "Excel"},
                                                        {" {\"a\": 1}\n", "JSON"},
                                                        {"[\n {\"a\": 1}]", "JSON"},
                                                        {"1 1:0.5 3:1\n", "LIBSVM"},
                                                        {std::string(257, 0) + "ustar\0"s, "tar"},
                                                        {"RIFF\0\0\0\0WEBPVP8 "s, "WebP"},
                                                        {"II*\0"s, "TIFF"},
                                                        {"GIF89a\0"s, "GIF"}})
    EXPECT_REFUSAL(refuse_other_formats(bytes, "f"), InputError, name);
  for (const char* text : {"GIF8,b\n1,2\n", "[a],[b]\n", "5 12:30 13:45 14:00\n", "{a},b\n", "1\n", "\n",
                           "1,2020-01-01 12:30:00\n"})
    EXPECT_NO_THROW(refuse_other_formats(text, "f")) << text;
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
