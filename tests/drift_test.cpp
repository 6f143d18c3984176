#include "common/data/drift.hpp"

#include "common/data/conform.hpp"
#include "common/formats/weights_file.hpp"
#include "common/random.hpp"
#include "tests/cases.hpp"
#include "tests/tables.hpp"

namespace nnladder::test {
namespace {

std::string drift_in(Dataset data, const Schema& model) {
  Notes notes;
  take_model_columns(data, model, notes);
  note_drift(data, model, notes);
  return said(notes);
}

Dataset array_of(std::vector<float> values) {
  Dataset data;
  data.count = static_cast<int>(values.size());
  data.floats = std::move(values);
  return data;
}

TEST(Drift, IsSaidOnceForEachColumnWithACountAndAnExample) {
  const auto row = [](int i) {
    return fmt::format("{},{},{},5,{}", i % 2 == 0 ? "Rome" : "Oslo", 10 + i % 5, i % 4, i % 3);
  };
  const Schema model = fitted(table(rows("town,a,b,k,label\n", 40, row)));
  EXPECT_EQ(drift_in(for_prediction("town,a,b,k\nrome,9,0,5\nOslo,14,3,5\n", model), model), "");
  EXPECT_EQ(
      drift_in(for_prediction("town,a,b,k\nRome,12,,5\nLima,12000,,6\n,11,,5\nBern,11,,5\n", model), model),
      "column town: 2 of 4 rows have a category that the model does not know, such as 'Lima' (t.csv: line "
      "3); and 1 of 4 "
      "cells are empty (t.csv: line 4), where training had no gaps\n"
      "column a: 1 of 4 values lie far outside the training range, such as 12000 (t.csv: line 3), where "
      "training had a mean of 12\n"
      "column b: 4 of 4 cells are empty (t.csv: line 2), where training had no gaps\n"
      "column k: 1 of 4 values are ignored, since the column never varied in training, such as 6 (t.csv: "
      "line 3), where "
      "training had a mean of 5\n");
}

TEST(Drift, FindsOtherUnitsAndNothingInMoreOfTheSame) {
  Random random(3);
  for (int trial = 0; trial < 200; ++trial) {
    const double centre = trial % 2 == 0 ? 0 : 20 * random.uniform();
    const auto draw = [&](int count, double unit) {
      std::vector<float> values(count);
      for (float& value : values) value = static_cast<float>(unit * (centre + random.normal()));
      return values;
    };
    const Schema model = fitted(array_of(draw(random.between(200, 1000), 1)));
    for (const double unit : {1.0, 1000.0, 100.0, 0.01, 0.001}) {
      const std::vector<float> values = draw(random.between(10, 300), unit);
      Dataset columns = array_of(values);
      columns.floats = {};
      columns.table.columns = {{"", 0, {values.begin(), values.end()}}};
      const std::string found = drift_in(array_of(values), model);
      ASSERT_EQ(found.empty(), unit == 1) << trial << " " << unit << found;
      ASSERT_EQ(drift_in(columns, model), found);
    }
  }
}

TEST(Drift, KnowsAColumnGoneEmptyFromOneThatOftenIs) {
  const auto row = [](int i) {
    return fmt::format("{},{},{}", i % 10 == 0 ? "" : "1.5", i % 10 == 0 ? "2.5" : "", i % 3);
  };
  const Schema model = fitted(table(rows("often,seldom,label\n", 100, row)));
  EXPECT_EQ(
      drift_in(for_prediction(rows("often,seldom\n", 10, [](int) { return std::string("NA,NA"); }), model),
               model),
      "column often: 10 of 10 cells are empty (t.csv: line 2), where training had far fewer gaps\n");
}

TEST(Drift, FindsPixelsThatWereNotDividedAsInTraining) {
  const auto notes_on = [](float brightest) {
    Schema model;
    model.range = PixelRange{0, 1};
    Notes notes;
    note_drift(array_of({0, brightest}), model, notes);
    return said(notes);
  };
  EXPECT_EQ(notes_on(1.5), "");
  EXPECT_TRUE(
      notes_on(255).starts_with("these pixels reach 255, but the model was trained on pixels from 0 to 1"));
}

TEST(Drift, IsFoundForAnOlderFileToo) {
  const Schema model = WeightsFile(fixtures() / "format-2-weights.safetensors").schema().value_or(Schema());
  EXPECT_EQ(drift_in(for_prediction("size,colour,note\n10,red,0.5\n", model), model), "");
  EXPECT_TRUE(drift_in(for_prediction("size,colour,note\n10,red,500\n", model), model)
                  .starts_with("column note: 1 of 1"));
}

}  // namespace
}  // namespace nnladder::test
