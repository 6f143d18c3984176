#include "common/formats/table.hpp"

#include <gtest/gtest.h>

#include "common/data/schema.hpp"
#include "common/error.hpp"
#include "tests/cases.hpp"

namespace nnladder::test {
namespace {

using Names = std::vector<std::string>;

Dataset table(std::string_view text, const std::string& label = "", bool regression = false) {
  Notes notes;
  return read_table(Csv({text.begin(), text.end()}, "t.csv"), {label, regression, true, {}}, notes);
}

TEST(Table, IsTheSameHoweverItWasSaved) {
  std::string utf16 = "\xff\xfe";
  for (const char c : std::string_view("a\tb\tkind\r\n1.5\t-2\tx\r\n3\t4\t\xe9\r\n")) utf16 += {c, '\0'};
  for (const std::string& text :
       Names{"a,b,kind\n1.5,-2,x\n3,4,é\n", "1.5,-2,x\n3,4,é", "label,a,b\nx,1.5,-2\né,3,4\n",
             "a,target,b\r1.5,x,-2\r3,é,4\r", "\xef\xbb\xbfsep=;\r\na;b;kind\r\n1,5;-2;x\r\n;;\r\n3;4;é\r\n",
             "a,,b,kind\n1.5,,-2,x\n3,,4,é\n", "1,5;-2;x\n3;4;\xe9\n", utf16,
             "My table,,\n\n# made on Monday\na,b,kind,,\n 1.5 , -2 , x ,,\n+3,4e0,é,,\n\n",
             "\"a, in\ncm\",\"b \"\"\",kind\n\"1,5\",\"-2\",\"x\"\n3,4,é\n",
             ",a,b,kind\n0,1.5,-2,x\n1,3,4,é\n", "Id|a|b|kind\n7|1.5|-2|x\n8|3|4|é\n"}) {
    const Dataset data = table(text);
    EXPECT_EQ(data.floats, (std::vector<float>{1.5, -2, 3, 4})) << text;
    EXPECT_EQ(data.classes, (Names{"x", "é"})) << text;
    EXPECT_EQ(data.labels, (std::vector{0, 1})) << text;
  }
}

TEST(Table, NamesLineAndColumn) {
  for (const auto& [text, message] : std::vector<std::pair<const char*, const char*>>{
           {"a,b,label\n1,2,x\n\n3,oops,y\n", "line 4, column 2 (b): 'oops' is not"},
           {"a,b,label\n1,2,x\n3,,y\n", "line 3, column 2 (b): the cell is empty"},
           {"a,b,label\n1,2,x\n3,nan,y\n", "'nan' is not a plain finite number"},
           {"a,b,label\n1,2,x\n1,2,x\n3,4\n", "line 4, column 3 (label): this row has 2 cells"},
           {"a,b,label\n1,2,x\n3,\"1,234\",y\n", "'1,234' is not"},
           {"a,b,label\n1,2,x\n3,4,\n", "the label is missing"},
           {"label,a\nx,1\ny,2\nTotal,3\n", "row of totals"},
           {"a,b\n1,\"x\n", "line 2: a quote is never closed"},
           {"1,5,0\n2,6,1\n", "give `label`"}}) {
    EXPECT_REFUSAL(table(text), InputError, message);
  }
}

TEST(Table, PointsOutALoneLabel) {
  std::string text = "a,label\n1,Cat\n";
  for (int i = 0; i < 10; ++i) text += "1,cat\n2,dog\n";
  Notes notes;
  read_table(Csv({text.begin(), text.end()}, "t.csv"), {}, notes);
  ASSERT_EQ(notes.size(), 1U);
  EXPECT_EQ(notes[0].text(), "t.csv: only one row has the label 'Cat'; is it misspelled?");
}

TEST(Table, TakesTheLabelThatIsAskedFor) {
  const char* text = "a,b,c\n1,5,0\n2,6,1\n";
  for (const char* label : {"b", "B", "2"}) EXPECT_EQ(table(text, label).classes, (Names{"5", "6"}));
  EXPECT_EQ(table(text, "last", true).targets, (std::vector<float>{0, 1}));
  EXPECT_REFUSAL(table(text, "d"), InputError, "has no column 'd'");
}

TEST(Table, IsStandardizedFromTheTrainingRows) {
  const Dataset train = table("a,b,y\n1,7,10.5\n3,7,30.5\n");
  Dataset test = table("a,b,y\n5,8,0.5\n");
  conform(test, schema_of(train, true));
  EXPECT_EQ(test.floats, (std::vector<float>{3, 1}));
  EXPECT_EQ(test.targets, std::vector<float>{-2});
}

}  // namespace
}  // namespace nnladder::test
