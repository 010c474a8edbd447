// Reads Python's strings in batches, in the form that the text kernels take.
#pragma once

#include <pybind11/pybind11.h>

#include "kernels/text/analyzer.hpp"

namespace steepest::bindings {

namespace py = pybind11;

class TextReader {
 public:
  // Each item is a string or a list of tokens, or one of these for each of several fields.
  TextReader(const text::Analyzer& analyzer, const py::iterable& texts);

  // Returns null at the end. The batch is valid, with or without the GIL, until the next call.
  const text::Batch* next();

 private:
  // A string of the batch that no one has looked at yet.
  struct Unsurveyed {
    size_t string, row;
  };

  bool is_full() const;
  size_t add_text(py::handle text);
  size_t add_field(py::handle field, size_t number, size_t length);
  size_t add_string(py::handle string, size_t field);
  void prepare(size_t string, size_t row);
  void prepare_unsurveyed();
  bool is_plain(const text::String& string) const;
  py::object prepared(py::object string) const;

  const text::Analyzer& analyzer_;
  py::object source_;
  py::iterator texts_;
  text::Batch batch_;
  std::vector<py::object> owners_;
  std::vector<Unsurveyed> unsurveyed_;
  size_t n_surveyed_ = 0;  // characters, as they were read
  size_t n_read_ = 0;
  bool exhausted_ = false;
};

// Whether each item is a str, and of no subclass.
bool are_strings(const py::list& items);

// Fills in the ASCII part of the character table.
void describe_ascii();

// The same for the table of the review units, which imports their definition.
void describe_ascii_folding();

}  // namespace steepest::bindings
