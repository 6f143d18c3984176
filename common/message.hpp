// Text for the user that may name settings. The command spells those as its flags, and the library as its
// fields. They are kept apart from the text, so that nothing in a user's file can pass for one.
#pragma once

#include <string>
#include <vector>

namespace nnladder {

class Message {
 public:
  using Spelling = std::string (*)(const std::string& setting);

  Message() = default;
  Message(std::string text);  // NOLINT(google-explicit-constructor)
  Message(const char* text);  // NOLINT(google-explicit-constructor)

  friend Message setting(const char* name);
  Message& operator+=(const Message& more);
  friend Message operator+(Message first, const Message& more) { return first += more; }

  std::string spelled(Spelling spell) const;
  std::string text() const;  // with settings as `name`

 private:
  struct Piece {
    std::string text;
    bool is_setting;
  };

  std::vector<Piece> pieces_;
};

// "try a lower " + setting("learning_rate")
Message setting(const char* name);

using Notes = std::vector<Message>;  // decisions that the user should hear of

}  // namespace nnladder
