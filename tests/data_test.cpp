#include <gtest/gtest.h>
#include <zlib.h>

#include <set>

#include "common/error.hpp"
#include "common/formats/idx.hpp"
#include "common/formats/load.hpp"
#include "tests/cases.hpp"

namespace nnladder::test {
namespace {

using namespace std::string_literals;
using Names = std::vector<std::string>;

std::string idx(char type, const std::vector<std::uint32_t>& dimensions, const std::string& values) {
  std::string bytes{0, 0, type, static_cast<char>(dimensions.size())};
  for (const std::uint32_t dimension : dimensions) {
    for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(dimension >> shift);
  }
  return bytes + values;
}

std::string gzip(const std::string& contents) {
  std::string packed(contents.size() + 100, 0);
  std::string input = contents;
  z_stream stream{};
  deflateInit2(&stream, 6, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  stream.next_in = reinterpret_cast<Bytef*>(input.data());
  stream.avail_in = input.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

class Data : public testing::Test {
 protected:
  TrainingData load(const std::string& name = "") const {
    return load_training_data({(folder.path() / name).string(), "", {}});
  }

  void write_set(const std::string& train, const std::string& test, const std::string& dash = "-") const {
    folder.write(train + "-images" + dash + "idx3-ubyte", images);
    folder.write(train + "-labels" + dash + "idx1-ubyte", labels);
    folder.write(test + "-images" + dash + "idx3-ubyte", idx(8, {1, 2, 2}, "wxyz"));
    folder.write(test + "-labels" + dash + "idx1-ubyte", idx(8, {1}, "\2"));
  }

  static void expect_the_set(const TrainingData& data) {
    EXPECT_EQ(data.train.shape, (Shape{1, 2, 2}));
    EXPECT_EQ(as_text(data.train.bytes), "abcdefghijkl");
    EXPECT_EQ(data.train.labels, (std::vector{1, 0, 2}));
    EXPECT_EQ(as_text(data.test.bytes), "wxyz");
    EXPECT_EQ(data.test.labels, std::vector{2});
  }

  TemporaryFolder folder;
  std::string images = idx(8, {3, 2, 2}, "abcdefghijkl");
  std::string labels = idx(8, {3}, "\1\0\2"s);
};

TEST_F(Data, FindsIdxUnderItsUsualNames) {
  write_set("a/train", "a/t10k");
  write_set("b/train", "b/test", ".");
  write_set("c/MNIST/raw/k49-train", "c/MNIST/raw/k49-test");
  for (const char* name : {"a", "b", "c", "a/train-images-idx3-ubyte"}) expect_the_set(load(name));
}

TEST_F(Data, FindsIdxFilesInFoldersOfTheirOwnName) {
  write_set("flat/train", "flat/t10k");
  for (const auto& entry : std::filesystem::directory_iterator(folder.path() / "flat")) {
    const Path name = entry.path().filename();
    folder.write("nested" / name / name, as_text(read_file(entry.path())));
  }
  expect_the_set(load("nested"));
}

TEST_F(Data, AsksWhichOfSeveralSets) {
  write_set("one-train", "one-test");
  write_set("two-train", "two-test");
  EXPECT_REFUSAL(load(), InputError, "two-train-images-idx3-ubyte");
  expect_the_set(load("two-train-images-idx3-ubyte"));
}

TEST_F(Data, RecognizesGzipByItsBytes) {
  images = gzip(gzip(images));
  labels = gzip(labels.substr(0, 5)) + gzip(labels.substr(5));
  write_set("train", "t10k");
  std::filesystem::rename(folder.path() / "t10k-labels-idx1-ubyte",
                          folder.path() / "t10k-labels-idx1-ubyte.gz");
  expect_the_set(load());
}

TEST_F(Data, NamesWhatIsWrongWithAFile) {
  for (const auto& [contents, message] : std::vector<std::pair<std::string, const char*>>{
           {"\n<!DOCTYPE html><p>404", "is an HTML page"},
           {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
           {gzip(images).substr(0, 20), "cut off"},
           {"", "empty"},
           {"hello, world", "not an IDX file"},
           {idx(8, {4000000000, 28, 28}, "abc"),
            "promises 4000000000x28x28 values in 3136000000000 bytes, but the file holds 3"},
           {idx(8, {0, 2, 2}, ""), "no samples"},
           {idx(8, {2, 2, 2}, "abcdefgh"), "3 labels for 2 images"},
           {idx(8, {3, 1, 2}, "abcdef"), "training samples are 1x1x2 but the test samples are 1x2x2"},
           {idx(13, {3}, "\x7f\xc0\0\0\0\0\0\0\0\0\0\0"s), "sample 1 holds nan"}}) {
    images = contents;
    write_set("train", "t10k");
    EXPECT_REFUSAL(load(), InputError, message);
  }
  std::filesystem::remove(folder.path() / "train-labels-idx1-ubyte");
  EXPECT_REFUSAL(load(), InputError, "no labels file");
  EXPECT_REFUSAL(load("absent"), InputError, "no such file");
}

TEST(Idx, ReadsEveryTypeBigEndian) {
  for (const auto& [type, bytes] : std::vector<std::pair<char, std::string>>{{9, "\xfe"},
                                                                             {11, "\xff\xfe"},
                                                                             {12, "\xff\xff\xff\xfe"},
                                                                             {13, "\xc0\0\0\0"s},
                                                                             {14, "\xc0\0\0\0\0\0\0\0"s}}) {
    const std::string file = idx(type, {1}, bytes);
    EXPECT_EQ(parse_idx({file.begin(), file.end()}, "file").at(0), -2) << int{type};
  }
}

TEST_F(Data, TakesQmnistsClassFromColumnZero) {
  labels = idx(12, {3, 2}, "\0\0\0\1\0\0\7\7\0\0\0\0\0\0\7\7\0\0\0\2\0\0\7\7"s);
  write_set("train", "test");
  expect_the_set(load());
}

TEST_F(Data, TurnsEmnistUprightAndKeepsItsLabels) {
  labels = idx(8, {3}, "\x1a\1\2");
  write_set("emnist-letters-train", "emnist-letters-test");
  const TrainingData data = load();
  EXPECT_EQ(as_text(data.train.bytes), "acbdegfhikjl");
  EXPECT_EQ(data.train.classes, (Names{"1", "2", "26"}));
  EXPECT_EQ(data.train.labels, (std::vector{2, 0, 1}));
  EXPECT_EQ(data.test.labels, std::vector{1});
}

TEST_F(Data, HoldsOutTheSameSamplesWhenThereIsNoTestSplit) {
  folder.write("train-images-idx3-ubyte", idx(8, {20, 1, 1}, "abcdefghijklmnopqrst"));
  folder.write("train-labels-idx1-ubyte", idx(8, {20}, std::string(10, 0) + std::string(10, 1)));
  const TrainingData data = load();
  EXPECT_EQ(data.test.count, 4);
  EXPECT_EQ(data.notes.size(), 1U);
  std::set<int> all(data.train.bytes.begin(), data.train.bytes.end());
  all.insert(data.test.bytes.begin(), data.test.bytes.end());
  EXPECT_EQ(all.size(), 20U);
  for (int i = 0; i < 4; ++i) EXPECT_EQ(data.test.labels[i], (data.test.bytes[i] - 'a') / 10);
  EXPECT_EQ(load().test.bytes, data.test.bytes);
}

std::string cifar_record(const std::string& label) {
  return label + std::string(1024, 'r') + std::string(1024, 'g') + std::string(1024, 'b');
}

TEST_F(Data, ReadsCifar10) {
  folder.write("x/data_batch_1.bin", cifar_record("\3") + cifar_record("\11"));
  folder.write("x/data_batch_2.bin", cifar_record("\1"));
  folder.write("x/test_batch.bin", cifar_record("\2"));
  folder.write("x/batches.meta.txt", "j\r\ni\nh\ng\nf\ne\nd\nc\nb\na\n\n");
  const TrainingData data = load();
  EXPECT_EQ(data.train.shape, (Shape{3, 32, 32}));
  EXPECT_EQ(data.train.labels, (std::vector{3, 9, 1}));
  EXPECT_EQ(data.train.classes.front(), "j");
  EXPECT_EQ(as_text(data.test.bytes), cifar_record(""));

  folder.write("x/data_batch_2.bin", cifar_record("\12"));
  EXPECT_REFUSAL(load(), InputError, "record 1 has the label 10");
  folder.write("x/data_batch_2.bin", cifar_record("\1").substr(0, 3000));
  EXPECT_REFUSAL(load(), InputError, "3000 bytes is not a whole number of 3073-byte");
}

TEST_F(Data, TakesCifar100sFineLabel) {
  folder.write("train.bin", cifar_record("\1\x63") + cifar_record("\2\5"));
  folder.write("test.bin", cifar_record("\3\7"));
  const TrainingData data = load();
  EXPECT_EQ(data.train.labels, (std::vector{99, 5}));
  EXPECT_EQ(data.test.outputs(), 100);
}

TEST_F(Data, PointsFromPickledCifarToTheBinaryOne) {
  folder.write("cifar-10-batches-py/data_batch_1", "\x80\x02}q");
  EXPECT_REFUSAL(load(), InputError, "use the binary version");
}

}  // namespace
}  // namespace nnladder::test
