#include "common/message.hpp"

#include <utility>

namespace nnladder {

Message::Message(std::string text) : pieces_{{std::move(text), false}} {}
Message::Message(const char* text) : Message(std::string(text)) {}

Message setting(const char* name) {
  Message message;
  message.pieces_.push_back({name, true});
  return message;
}

Message& Message::operator+=(const Message& more) {
  pieces_.insert(pieces_.end(), more.pieces_.begin(), more.pieces_.end());
  return *this;
}

std::string Message::spelled(Spelling spell) const {
  std::string whole;
  for (const Piece& piece : pieces_) whole += piece.is_setting ? spell(piece.text) : piece.text;
  return whole;
}

std::string Message::text() const {
  return spelled([](const std::string& name) { return '`' + name + '`'; });
}

}  // namespace nnladder
