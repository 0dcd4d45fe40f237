/* Asks the hub which commit a revision is, and which files that has. */
#include "engine/core/allocate.h"
#include "engine/import/files/folder.h"
#include "engine/import/files/side_file.h"
#include "engine/json/json_memory.h"
#include "engine/json/json_parser.h"
#include "server/hub/hub_repository.h"

#include <stdlib.h>

enum {
    MAX_PAGE_BYTES = 8 * 1024 * 1024,
    MAX_PAGE_COUNT = 100, /* of 1,000 files each */
    TREE_FORMAT_VERSION = 1,
};

struct page {
    char *bytes; /* has room for MAX_PAGE_BYTES */
    size_t size_bytes;
};

static bool take_page(void *context, uint64_t offset_bytes, struct span bytes, struct error *error)
{
    struct page *page = context;
    if (offset_bytes + bytes.size_bytes > MAX_PAGE_BYTES) {
        return FAIL(error, ERROR_TOO_LARGE, "the hub's reply is larger than %s",
                    size_text(MAX_PAGE_BYTES).text);
    }
    memcpy(page->bytes + offset_bytes, bytes.bytes, bytes.size_bytes);
    page->size_bytes = offset_bytes + bytes.size_bytes;
    return true;
}

/* NULL on failure, and for a NULL `url`. Sets `url` to the next page's, or to "". */
static json_t *get_json(struct hub_repository *repository, const char **url, struct error *error)
{
    struct page page = {*url ? ALLOCATE(char, MAX_PAGE_BYTES, error) : NULL, 0};
    struct transfer transfer = {*url, .take = take_page, .context = &page};
    const struct json_parse_options options = {.subject = "the hub's reply", .code = ERROR_IO};
    json_t *document = NULL;
    if (page.bytes && hub_get(repository->client, &transfer, error) &&
        (*url = region_format(repository->region, error, "%s", transfer.next_url))) {
        document = json_parse(span_at(page.bytes, page.size_bytes), &options, error);
    }
    repository->lacks_revision = transfer.lacks_revision;
    free(page.bytes);
    return document;
}

static bool refuse_reply(struct error *error)
{
    return FAIL(error, ERROR_IO, "the reply is not that of a model hub: check HF_ENDPOINT");
}

bool listing_ask_commit(struct hub_repository *repository, struct error *error)
{
    struct region *region = repository->region;
    const char *revision = url_escape(repository->address.revision, "", region, error);
    const char *url =
        revision ? region_format(region, error, "%s/api/models/%s/revision/%s",
                                 repository->settings->endpoint, repository->address.id, revision)
                 : NULL;
    json_t *model = get_json(repository, &url, error);
    const char *commit = json_string_value(json_object_get(model, "sha"));
    repository->commit = model && (is_hash(commit, SHA1_DIGITS) || refuse_reply(error))
                             ? region_format(region, error, "%s", commit)
                             : NULL;
    json_decref(model);
    return repository->commit != NULL;
}

static bool is_sound_file(const char *path, const json_t *file)
{
    const json_t *size = json_object_get(file, "size");
    const json_t *hash = json_object_get(file, "lfs_sha256");
    return is_safe_path(path) && json_is_number(size) && json_number_value(size) >= 0 &&
           json_number_value(size) < 0x1p53 &&
           is_hash(json_string_value(json_object_get(file, "blob_id")), SHA1_DIGITS) &&
           (!hash || is_hash(json_string_value(hash), SHA256_DIGITS));
}

/* The hub lists a gated model's files to anyone, with stars for their hashes. */
static bool add_file(struct hub_repository *repository, const json_t *item, struct error *error)
{
    const char *path = json_span(json_object_get(item, "path")).bytes;
    const json_t *large = json_member(item, "lfs");
    if (json_span(json_object_get(large, "oid")).bytes[0] == '*') {
        return refuse_gated_model(repository->settings, error);
    }
    json_t *file =
        json_pack("{sO* sO* sO* sO* sO*}", "size", json_member(item, "size"), "blob_id",
                  json_member(item, "oid"), "lfs_sha256", json_member(large, "oid"), "lfs_size",
                  json_member(large, "size"), "xet_hash", json_member(item, "xetHash"));
    if (file && !is_sound_file(path, file)) {
        json_decref(file);
        return FAIL(
            error, ERROR_IO,
            "the hub lists the file '%.200s', whose name is unsafe or whose hash is missing", path);
    }
    return JSON_CHECK(json_object_set_new(repository->files, path, file) == 0, error);
}

static bool ask_for_files(struct hub_repository *repository, struct error *error)
{
    const char *url = region_format(
        repository->region, error, "%s/api/models/%s/tree/%s?recursive=true&expand=false",
        repository->settings->endpoint, repository->address.id, repository->commit);
    repository->files = json_object();
    bool is_listed = url && JSON_CHECK(repository->files, error);
    for (int page_count = 0; is_listed && *url; page_count++) {
        if (page_count == MAX_PAGE_COUNT) {
            return FAIL(error, ERROR_TOO_LARGE, "its list of files has over %d pages",
                        MAX_PAGE_COUNT);
        }
        json_t *items = get_json(repository, &url, error);
        is_listed = items && (json_is_array(items) || refuse_reply(error));
        for (size_t i = 0; is_listed && i < json_array_size(items); i++) {
            const json_t *item = json_array_get(items, i);
            is_listed = !json_is_text(json_object_get(item, "type"), "file") ||
                        add_file(repository, item, error);
        }
        json_decref(items);
    }
    return is_listed;
}

/* NULL if the file is missing, unreadable or damaged, since the hub can list the files again. */
static json_t *read_saved_files(const char *path)
{
    struct error ignored;
    json_t *tree = is_file(path) ? side_file_read_json(path, 0, &ignored) : NULL;
    json_t *files = json_object_get(tree, "files");
    bool is_sound =
        json_is_object(files) &&
        json_number_value(json_object_get(tree, "format_version")) == TREE_FORMAT_VERSION;
    for (void *at = json_object_iter(files); is_sound && at;
         at = json_object_iter_next(files, at)) {
        is_sound = is_sound_file(json_object_iter_key(at), json_object_iter_value(at));
    }
    files = is_sound ? json_incref(files) : NULL;
    json_decref(tree);
    return files;
}

/* A cache that cannot be written to may still hold all that is needed. */
static void save_files(struct hub_repository *repository, const char *path)
{
    struct error ignored;
    json_t *tree =
        json_pack("{si sO}", "format_version", TREE_FORMAT_VERSION, "files", repository->files);
    char *text = json_print(tree, JSON_INDENT(1) | JSON_SORT_KEYS);
    const char *snapshot = snapshot_path(repository, "", &ignored);
    /* huggingface_hub takes a model's folder with no snapshots/ for a damaged one. */
    if (text && snapshot && make_parent_folders(snapshot, &ignored)) {
        cache_write_text(path, text, &ignored);
    }
    free(text);
    json_decref(tree);
}

bool listing_read(struct hub_repository *repository, struct error *error)
{
    const char *path = cache_path(repository, error, "trees/%s.json", repository->commit);
    json_decref(repository->files);
    repository->files = path ? read_saved_files(path) : NULL;
    if (!path || repository->files || !repository->client) {
        return path != NULL;
    }
    if (!ask_for_files(repository, error)) {
        return false;
    }
    save_files(repository, path);
    return true;
}
