// npz: a zip archive of npy files, read and written through minizip.
#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <unordered_set>

#include "io/archive.hpp"
#include "io/errors.hpp"
#include "io/npy.hpp"
#include "io/tensor.hpp"

namespace pellucid::io {
namespace {

constexpr std::string_view suffix = ".npy";
/// minizip counts the bytes of one call in an int.
constexpr std::size_t largest_transfer = std::size_t{1} << 30U;
constexpr std::size_t longest_name = 65535;

/// Lets minizip read an archive that is already in memory.
struct MemoryStream {
  std::string_view content;
  std::size_t position = 0;

  static MemoryStream& from(voidpf stream) { return *static_cast<MemoryStream*>(stream); }

  zlib_filefunc64_def functions() {
    zlib_filefunc64_def table{};
    table.opaque = this;
    table.zopen64_file = [](voidpf self, const void*, int) { return self; };
    table.zread_file = [](voidpf, voidpf stream, void* destination, uLong count) -> uLong {
      MemoryStream& self = from(stream);
      const std::size_t copied = self.content.copy(static_cast<char*>(destination), count, self.position);
      self.position += copied;
      return copied;
    };
    table.ztell64_file = [](voidpf, voidpf stream) -> ZPOS64_T { return from(stream).position; };
    table.zseek64_file = [](voidpf, voidpf stream, ZPOS64_T offset, int origin) -> long {
      MemoryStream& self = from(stream);
      std::size_t base = origin == ZLIB_FILEFUNC_SEEK_CUR ? self.position : 0;
      if (origin == ZLIB_FILEFUNC_SEEK_END) base = self.content.size();
      if (offset > self.content.size() - base) return -1;
      self.position = base + offset;
      return 0;
    };
    table.zclose_file = [](voidpf, voidpf) { return 0; };
    table.zerror_file = [](voidpf, voidpf) { return 0; };
    return table;
  }
};

[[noreturn]] void damaged() { malformed("the npz archive is truncated or damaged"); }

Bytes extract_current(unzFile archive, const unz_file_info64& entry, std::size_t archive_size) {
  if ((entry.flag & 1U) != 0) unsupported("encrypted archives are not supported");
  if (entry.compression_method != 0 && entry.compression_method != Z_DEFLATED) {
    unsupported(text("zip compression method {} is not supported; use numpy.savez or savez_compressed",
                     entry.compression_method));
  }
  // Deflate cannot shrink data further than this, so a larger claim is refused before allocating for it.
  constexpr std::size_t best_ratio = 1032;
  const std::size_t size = entry.uncompressed_size;
  if (entry.compressed_size > archive_size || size / best_ratio > entry.compressed_size) damaged();
  if (unzOpenCurrentFile(archive) != UNZ_OK) damaged();
  const std::shared_ptr<char> memory = allocate_bytes(size);
  for (std::size_t done = 0; done < size;) {
    const auto wanted = static_cast<unsigned>(std::min(size - done, largest_transfer));
    const int count = unzReadCurrentFile(archive, memory.get() + done, wanted);
    if (count <= 0) damaged();
    done += static_cast<std::size_t>(count);
  }
  if (unzCloseCurrentFile(archive) != UNZ_OK) malformed("the data does not match its checksum");
  return {{memory.get(), size}, memory};
}

void require_written(bool succeeded) {
  if (!succeeded) malformed("cannot write: " + system_reason());
}

void write_entry(zipFile archive, const NamedTensor& entry, bool compressed) {
  const std::string name = entry.name + std::string(suffix);
  if (name.size() > longest_name || name.find('\0') != std::string::npos) {
    unsupported(text("an npz archive cannot hold the name {}", quote(entry.name.substr(0, 80))));
  }
  // A fixed date, so that equal tensors give equal files.
  zip_fileinfo details{};
  details.tmz_date.tm_year = 1980;
  details.tmz_date.tm_mday = 1;
  constexpr uLong names_are_utf8 = 1U << 11U;
  constexpr int memory_level = 8;
  const int zip64 = entry.tensor.nbytes() >= (std::size_t{1} << 31U) ? 1 : 0;
  require_written(zipOpenNewFileInZip4_64(archive, name.c_str(), &details, nullptr, 0, nullptr, 0, nullptr,
                                          compressed ? Z_DEFLATED : 0, compressed ? Z_DEFAULT_COMPRESSION : 0,
                                          0, -MAX_WBITS, memory_level, Z_DEFAULT_STRATEGY, nullptr, 0, 0,
                                          names_are_utf8, zip64) == ZIP_OK);
  const std::string header = npy_header(entry.tensor);
  for (std::string_view rest : {std::string_view(header), bytes_of(entry.tensor)}) {
    while (!rest.empty()) {
      const std::size_t count = std::min(rest.size(), largest_transfer);
      require_written(zipWriteInFileInZip(archive, rest.data(), static_cast<unsigned>(count)) == ZIP_OK);
      rest.remove_prefix(count);
    }
  }
  require_written(zipCloseFileInZip(archive) == ZIP_OK);
}

}  // namespace

std::vector<NamedTensor> parse_npz(const Bytes& file, const Selection& wanted) {
  // An archive of nothing is only its closing record, which minizip takes for damage.
  if (file.view.starts_with("PK\5\6")) return {};
  MemoryStream stream{file.view};
  zlib_filefunc64_def functions = stream.functions();
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen2_64("", &functions), unzClose);
  if (!archive) damaged();

  std::vector<NamedTensor> tensors;
  std::unordered_set<std::string> seen;
  std::string buffer(longest_name + 1, '\0');
  unz_global_info64 totals{};
  if (unzGetGlobalInfo64(archive.get(), &totals) != UNZ_OK) damaged();
  for (ZPOS64_T number = 0; number < totals.number_entry; ++number) {
    unz_file_info64 entry{};
    if ((number == 0 ? unzGoToFirstFile(archive.get()) : unzGoToNextFile(archive.get())) != UNZ_OK ||
        unzGetCurrentFileInfo64(archive.get(), &entry, buffer.data(), buffer.size(), nullptr, 0, nullptr,
                                0) != UNZ_OK) {
      damaged();
    }
    std::string name = buffer.substr(0, entry.size_filename);
    // Archivers add folders, and on macOS a shadow of each file.
    if (!name.ends_with(suffix) || name.starts_with("__MACOSX/")) continue;
    name.resize(name.size() - suffix.size());
    if (!seen.insert(name).second) malformed(text("two arrays are named {}", quote(name)));
    const auto read = [&] { return parse_npy(extract_current(archive.get(), entry, file.view.size())); };
    tensors.push_back({name, wanted(name) ? about("array " + quote(name), read) : unread_tensor()});
  }
  if (tensors.empty()) malformed("this zip archive holds no npy arrays");
  return tensors;
}

void write_npz(const OutputFile& file, const std::vector<NamedTensor>& tensors, bool compressed) {
  const auto close = [](zipFile open) { return zipClose(open, nullptr); };
  std::unique_ptr<void, decltype(close)> archive(
      zipOpen64(file.temporary_path().c_str(), APPEND_STATUS_CREATE), close);
  require_written(archive != nullptr);
  for (const NamedTensor& entry : tensors) write_entry(archive.get(), entry, compressed);
  require_written(close(archive.release()) == ZIP_OK);
}

}  // namespace pellucid::io
