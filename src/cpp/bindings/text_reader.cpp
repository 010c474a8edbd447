#include "bindings/text_reader.hpp"

#include "bindings/gil.hpp"
#include "core/pool.hpp"

namespace steepest::bindings {
namespace {

namespace character = text::character;
using text::Folding;

// A batch has this many characters for one thread, and twice as many for more. Only long texts make
// it larger, until each thread has a few of them, or that many characters.
constexpr size_t kBatchWork = 1 << 22, kTextsPerThread = 8;
// So many characters are surveyed as they are read, which describes the common ones. Threads survey
// the strings that follow, unless they are very short.
constexpr size_t kSurveyedFirst = 1 << 16, kLeastUnsurveyed = 16, kSurveyPerThread = 1 << 16;
constexpr size_t kWorkPerString = 16, kTextsAhead = 16;
constexpr Py_ssize_t kShortString = 1000;

py::object unicodedata(const char* name) { return py::module_::import("unicodedata").attr(name); }

py::object characters(const char* name) {
  return py::module_::import("steepest._backends.text.characters").attr(name);
}

// Both ways give NFC. The first is quicker to call, and the second never takes quadratic time.
py::object composed(py::handle string) {
  const bool is_short = PyUnicode_GET_LENGTH(string.ptr()) <= kShortString;
  return is_short ? unicodedata("normalize")("NFC", string) : characters("compose")(string);
}

py::object lowered(py::handle string) {
  return py::handle(reinterpret_cast<PyObject*>(&PyUnicode_Type)).attr("lower")(string);
}

uint32_t describe(char32_t code) {
  const auto string = py::reinterpret_steal<py::str>(PyUnicode_FromOrdinal(code));
  const py::str lower = lowered(string);
  const bool is_mark = unicodedata("category")(string).cast<std::string>()[0] == 'M';
  const bool joins = is_mark || (code >= 0x80 && characters("joins_previous")(string).cast<bool>());
  // A capital sigma has two lower-case forms, by its place in the word.
  const bool is_simple = !joins && code != U'Σ' && py::len(lower) == 1 &&
                         composed(string).equal(string) && composed(lower).equal(lower);
  uint32_t facts = character::kKnown;
  facts |= is_simple ? character::kSimple | PyUnicode_READ_CHAR(lower.ptr(), 0) : code;
  if (is_mark) facts |= character::kMark;
  if (code == '_' || Py_UNICODE_ISALNUM(code)) facts |= character::kWord;
  if (Py_UNICODE_ISSPACE(code)) facts |= character::kSpace;
  character::table[code].store(facts, std::memory_order_relaxed);
  return facts;
}

text::String view_of(py::handle string) {
  PyObject* object = string.ptr();
  return {PyUnicode_DATA(object), static_cast<uint32_t>(PyUnicode_GET_LENGTH(object)),
          static_cast<uint8_t>(PyUnicode_KIND(object)), PyUnicode_IS_ASCII(object) != 0};
}

// Describes the string's new characters, and returns whether all its characters are simple.
bool survey(const text::String& string) {
  uint32_t common = character::kSimple;
  if (!string.ascii) {
    string.each([&](char32_t code) {
      if (code < 0x80) return;
      const uint32_t facts = character::facts(code);
      common &= facts & character::kKnown ? facts : describe(code);
    });
  }
  return common != 0;
}

Folding describe_folding(char32_t code) {
  const py::tuple facts = characters("describe")(static_cast<uint32_t>(code));
  const py::str shape = facts[0], folded = facts[1];
  Folding folding{};
  folding.shape = PyUnicode_READ_CHAR(shape.ptr(), 0);
  folding.simple = facts[2].cast<bool>();
  folding.joins = facts[3].cast<bool>();
  folding.folded = code;
  if (folding.simple) {
    folding.folded = py::len(folded) == 0 ? Folding::kDropped : view_of(folded)[0];
    if (folding.folded != code && py::len(folded) != 0) describe_folding(folding.folded);
  }
  Folding::table[code].store(folding, std::memory_order_relaxed);
  return folding;
}

// Describes the string's new characters, and returns whether the kernels can fold it one character
// at a time.
bool survey_folding(py::handle string) {
  const text::String view = view_of(string);
  if (view.ascii) return true;
  bool is_simple = true, has_joiner = false, last_changes = false;
  view.each([&](char32_t code) {
    Folding folding = Folding::of(code);
    if (folding.shape == 0) folding = describe_folding(code);
    is_simple &= folding.simple && !(folding.joins && last_changes);
    has_joiner |= folding.joins;
    last_changes = folding.folded != code;
  });
  return is_simple && (!has_joiner || unicodedata("is_normalized")("NFC", string).cast<bool>());
}

// A text's header is a cache miss, which costs more than the rest of reading it. GCC would drop
// a call that only prefetches.
[[gnu::always_inline]] inline void prefetch_item(PyObject* items, Py_ssize_t place) {
  if (!PyList_Check(items) || place >= PyList_GET_SIZE(items)) return;
  const auto* header = reinterpret_cast<const char*>(PyList_GET_ITEM(items, place));
  __builtin_prefetch(header);
  __builtin_prefetch(header + sizeof(PyASCIIObject) - 1);
}

void check_length(size_t length, size_t row) {
  if (length > text::kMaxTextLength) {
    throw py::value_error("the text in row " + std::to_string(row) + " is longer than " +
                          std::to_string(text::kMaxTextLength) + " characters. Split it.");
  }
}

}  // namespace

bool are_strings(const py::list& items) {
  const span all(PySequence_Fast_ITEMS(items.ptr()), items.size());
  return std::ranges::all_of(all, [](PyObject* item) { return PyUnicode_CheckExact(item); });
}

void describe_ascii() {
  for (char32_t code = 0; code < 0x80; ++code) describe(code);
}

void describe_ascii_folding() {
  for (char32_t code = 0; code < 0x80; ++code) {
    if (Folding::of(code).shape == 0) describe_folding(code);
  }
}

TextReader::TextReader(const text::Analyzer& analyzer, const py::iterable& texts)
    : analyzer_(analyzer), source_(texts), texts_(py::iter(texts)) {}

const text::Batch* TextReader::next() {
  batch_.strings.clear();
  batch_.first_string.resize(1);
  batch_.work_before.resize(1);
  owners_.clear();
  while (!exhausted_ && !is_full()) {
    prefetch_item(source_.ptr(), n_read_ + kTextsAhead);
    const auto item = py::reinterpret_steal<py::object>(PyIter_Next(texts_.ptr()));
    if (!item) {
      if (PyErr_Occurred()) throw py::error_already_set();
      exhausted_ = true;
      break;
    }
    const size_t length = add_text(item);
    batch_.first_string.push_back(batch_.strings.size());
    batch_.work_before.push_back(batch_.work_before.back() + length + kWorkPerString);
    ++n_read_;
  }
  prepare_unsurveyed();
  checkpoint();
  return batch_.size() == 0 ? nullptr : &batch_;
}

bool TextReader::is_full() const {
  const size_t work = batch_.work_before.back();
  if (work < kBatchWork) return false;
  const size_t n_threads = thread_count();
  return work >= kBatchWork * n_threads ||
         (work >= 2 * kBatchWork && batch_.size() >= kTextsPerThread * n_threads);
}

// Returns the text's length.
size_t TextReader::add_text(py::handle text) {
  if (analyzer_.n_fields == 1) return add_field(text, 0, 0);
  const bool is_sequence = PyTuple_Check(text.ptr()) || PyList_Check(text.ptr());
  const py::tuple fields = is_sequence ? py::reinterpret_borrow<py::object>(text) : py::tuple();
  if (fields.size() != analyzer_.n_fields) {
    throw py::value_error("each text must be a list or a tuple of " +
                          std::to_string(analyzer_.n_fields) + " fields.");
  }
  size_t length = 0;
  for (size_t k = 0; k < fields.size(); ++k) length = add_field(fields[k], k, length);
  return length;
}

// Takes the length of the text so far, and returns it with this field's.
size_t TextReader::add_field(py::handle field, size_t number, size_t length) {
  if (analyzer_.reads_tokens()) {
    for (py::handle token : field) check_length(length += add_string(token, number) + 1, n_read_);
  } else {
    check_length(length += add_string(field, number), n_read_);
  }
  return length;
}

size_t TextReader::add_string(py::handle string, size_t field) {
  if (!PyUnicode_Check(string.ptr())) {
    throw py::type_error("row " + std::to_string(n_read_) + " gives a token of type " +
                         Py_TYPE(string.ptr())->tp_name + ", not a string.");
  }
  check_length(PyUnicode_GetLength(string.ptr()), n_read_);
  owners_.push_back(py::reinterpret_borrow<py::object>(string));
  text::String& view = batch_.strings.emplace_back(view_of(string));
  view.field = field;
  if (view.ascii) return view.length;
  if (n_surveyed_ >= kSurveyedFirst && view.length >= kLeastUnsurveyed && thread_count() > 1) {
    unsurveyed_.push_back({owners_.size() - 1, n_read_});
  } else {
    n_surveyed_ += view.length;
    prepare(owners_.size() - 1, n_read_);
  }
  return view.length;
}

void TextReader::prepare(size_t string, size_t row) {
  py::object& owner = owners_[string];
  owner = prepared(owner);
  check_length(PyUnicode_GetLength(owner.ptr()), row);
  const uint8_t field = batch_.strings[string].field;
  batch_.strings[string] = view_of(owner);
  batch_.strings[string].field = field;
}

// Threads find the strings that need Python, which are few in most languages.
void TextReader::prepare_unsurveyed() {
  if (unsurveyed_.empty()) return;
  size_t length = 0;
  for (const Unsurveyed& each : unsurveyed_) length += batch_.strings[each.string].length;
  const size_t n_strings = unsurveyed_.size();
  const size_t n_parts = std::min(count_parts(length, kSurveyPerThread), n_strings);
  Array<uint8_t> are_plain(n_strings);
  without_gil([&] {
    parallel_for(n_parts, [&](size_t part) {
      const Range range = even_part(n_strings, part, n_parts);
      for (size_t k = range.begin; k < range.end; ++k) {
        are_plain[k] = is_plain(batch_.strings[unsurveyed_[k].string]);
      }
    });
  });
  for (size_t k = 0; k < n_strings; ++k) {
    if (!are_plain[k]) prepare(unsurveyed_[k].string, unsurveyed_[k].row);
  }
  unsurveyed_.clear();
}

// Whether prepared() would neither change the string nor describe any of its characters.
bool TextReader::is_plain(const text::String& string) const {
  const auto all_of = [&](const auto& holds) {
    bool all = true;
    string.each([&](char32_t code) { all &= holds(code); });
    return all;
  };
  const auto folds_alone = [](char32_t code) {
    const Folding folding = Folding::of(code);
    return (folding.simple & !folding.joins) != 0;
  };
  if (analyzer_.unit == text::Unit::review) return all_of(folds_alone);
  const bool may_change = analyzer_.normalize || analyzer_.lowercase;
  const uint32_t needed = may_change ? character::kSimple : character::kKnown;
  return all_of([&](char32_t code) { return (character::facts(code) & needed) != 0; }) &&
         (!analyzer_.reads_reviews() || all_of(folds_alone));
}

// Python normalises and lower-cases a string with a character that is not simple. The kernels
// lower-case the others.
py::object TextReader::prepared(py::object string) const {
  if (analyzer_.unit == text::Unit::review) {
    if (survey_folding(string)) return string;
    string = characters("fold")(string);
  } else if (!survey(view_of(string))) {
    if (analyzer_.normalize) string = composed(string);
    if (analyzer_.lowercase) string = lowered(string);
    if (analyzer_.normalize && analyzer_.lowercase) string = composed(string);
    survey(view_of(string));
  }
  if (analyzer_.reads_reviews()) survey_folding(string);
  return string;
}

}  // namespace steepest::bindings
