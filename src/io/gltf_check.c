// JSON values are spans of the text, and a missing one is empty. Assimp checks the syntax.
#include "src/io/gltf_check.h"

#include "src/io/mesh.h"

// Assimp recurses over both.
enum { MAX_JSON_DEPTH = 100, MAX_NODE_DEPTH = 256 };

typedef struct json_list {
  ch_span *items;
  int64_t count;
} json_list;

typedef struct gltf_checker {
  const cuhash_reader *reader;
  json_list nodes, meshes, accessors;
  double *index_counts, *triangle_counts;  // of each accessor, and of each mesh
  ch_gltf_summary summary;
} gltf_checker;

// ---- JSON

static ch_span trim_json(ch_span text) {
  while (text.begin < text.end && (unsigned char)*text.begin <= ' ') text.begin++;
  while (text.begin < text.end && (unsigned char)text.end[-1] <= ' ') text.end--;
  return text;
}

// Removes and returns the text before the first `separator` outside strings and brackets. Nesting
// beyond MAX_JSON_DEPTH gives an empty span.
static ch_span consume_until(ch_span *text, char separator) {
  const char *begin = text->begin, *end = text->end, *cursor = begin;
  int64_t depth = 0;
  for (bool is_in_string = false; cursor < end && depth <= MAX_JSON_DEPTH; cursor++) {
    if (is_in_string && *cursor == '\\' && cursor + 1 < end) {
      cursor++;
    } else if (*cursor == '"') {
      is_in_string = !is_in_string;
    } else if (!is_in_string) {
      if (!depth && *cursor == separator) break;
      depth += (*cursor == '{' || *cursor == '[') - (*cursor == '}' || *cursor == ']');
    }
  }
  text->begin = cursor + (cursor < end);
  return trim_json((ch_span){begin, depth > MAX_JSON_DEPTH ? begin : cursor});
}

// The contents of an array or an object, which starts with `bracket`.
static ch_span get_contents(ch_span value, char bracket) {
  if (ch_get_span_length(value) < 2 || *value.begin != bracket) return ch_make_span("");
  return trim_json((ch_span){value.begin + 1, value.end - 1});
}

// Sets `key` to the member's name, without its quotes.
static ch_span find_member_and_key(ch_span object, const char *name, ch_span *key) {
  for (ch_span members = get_contents(object, '{'); members.begin < members.end;) {
    *key = get_contents(consume_until(&members, ':'), '"');
    ch_span value = consume_until(&members, ',');
    if (ch_get_span_length(*key) == strlen(name) && memcmp(key->begin, name, strlen(name)) == 0) {
      return value;
    }
  }
  return *key = ch_make_span("");
}

static ch_span find_member(ch_span object, const char *name) {
  return find_member_and_key(object, name, &(ch_span){});
}

static ch_span find_items(ch_span object, const char *name) {
  return get_contents(find_member(object, name), '[');
}

static json_list index_items(ch_call *call, ch_span object, const char *name) {
  ch_span items = find_items(object, name);
  int64_t count = 0;
  for (ch_span text = items; text.begin < text.end; count++) consume_until(&text, ',');
  json_list list = {ch_allocate_host_scratch(call, count + 1, sizeof(ch_span))};
  while (list.items && list.count < count) list.items[list.count++] = consume_until(&items, ',');
  return list;
}

// Overwrites the first character of the member's name. `json` is the text that holds `object`.
static void hide_member(char *json, ch_span object, const char *name) {
  ch_span key;
  find_member_and_key(object, name, &key);
  if (key.begin < key.end) json[key.begin - json] = '_';
}

// ---- glTF

static void check_accessors(ch_call *call, gltf_checker *checker) {
  for (int64_t i = 0; i < checker->accessors.count && ch_is_ok(call); i++) {
    ch_span accessor = checker->accessors.items[i], sparse = find_member(accessor, "sparse");
    checker->index_counts[i] = (double)ch_parse_count(find_member(accessor, "count"));
    ch_require_in_file(
        call, checker->reader,
        !ch_get_span_length(sparse) ||
            (ch_parse_count(find_member(find_member(sparse, "indices"), "bufferView")) >= 0 &&
             ch_parse_count(find_member(find_member(sparse, "values"), "bufferView")) >= 0),
        "the sparse accessor %" PRId64 " lacks a bufferView for its indices or values", i);
  }
}

static double count_triangles(const gltf_checker *checker, ch_span primitive) {
  enum { TRIANGLES = 4 };  // lesser modes are points and lines; greater ones, strips and fans
  int64_t mode = ch_parse_count(find_member(primitive, "mode"));
  int64_t accessor = ch_parse_count(find_member(primitive, "indices"));
  if (accessor < 0) {
    accessor = ch_parse_count(find_member(find_member(primitive, "attributes"), "POSITION"));
  }
  if (accessor < 0 || accessor >= checker->accessors.count) return 0;
  double count = checker->index_counts[accessor];
  return fmax(0, mode < 0 || mode == TRIANGLES ? floor(count / 3)
                 : mode > TRIANGLES            ? count - 2
                                               : 0);
}

static void measure_rounding(gltf_checker *checker, ch_span numbers) {
  for (double value = 0; numbers.begin < numbers.end;) {
    if (!ch_parse_number(consume_until(&numbers, ','), '.', &value)) continue;
    checker->summary.max_error = fmax(checker->summary.max_error, ch_get_f32_error(value));
  }
}

// A visited node is emptied, which reveals a cycle or a second parent.
// NOLINTNEXTLINE(misc-no-recursion): `depth` is at most MAX_NODE_DEPTH.
static void check_nodes(ch_call *call, gltf_checker *checker, ch_span indices, int depth) {
  while (indices.begin < indices.end && ch_is_ok(call)) {
    ch_span word = consume_until(&indices, ',');
    int64_t index = ch_parse_count(word);
    if (!ch_require_in_file(
            call, checker->reader,
            index >= 0 && index < checker->nodes.count && checker->nodes.items[index].begin,
            "the node '%s' is missing, or occurs twice in the scene",
            ch_format_excerpt(word).text) ||
        !ch_require_in_file(call, checker->reader, depth < MAX_NODE_DEPTH,
                            "the nodes are nested more than %d deep", MAX_NODE_DEPTH)) {
      return;
    }
    ch_span node = checker->nodes.items[index];
    checker->nodes.items[index] = (ch_span){};
    int64_t mesh = ch_parse_count(find_member(node, "mesh"));
    if (mesh >= 0 && mesh < checker->meshes.count) {
      checker->summary.triangle_count += checker->triangle_counts[mesh];
    }
    measure_rounding(checker, find_items(node, "translation"));
    measure_rounding(checker, find_items(node, "matrix"));
    check_nodes(call, checker, find_items(node, "children"), depth + 1);
  }
}

ch_gltf_summary ch_check_gltf(ch_call *call, const cuhash_reader *reader, char *json, size_t size) {
  ch_span text = {json, json + size}, root = consume_until(&text, '\0');
  ch_require_in_file(call, reader, ch_get_span_length(root),
                     "the JSON is empty, or nested more than %d deep", MAX_JSON_DEPTH);
  ch_span version = get_contents(find_member(find_member(root, "asset"), "version"), '"');
  ch_require_in_file(call, reader, version.begin < version.end && *version.begin == '2',
                     "the file is truncated or not glTF 2: its asset's version is '%s'",
                     ch_format_excerpt(version).text);
  gltf_checker checker = {reader, index_items(call, root, "nodes"),
                          index_items(call, root, "meshes"), index_items(call, root, "accessors")};
  json_list scenes = index_items(call, root, "scenes");
  checker.index_counts =
      ch_allocate_host_scratch(call, checker.accessors.count + 1, sizeof(double));
  checker.triangle_counts =
      ch_allocate_host_scratch(call, checker.meshes.count + 1, sizeof(double));
  check_accessors(call, &checker);
  if (!ch_is_ok(call)) return checker.summary;

  hide_member(json, root, "animations");
  for (int64_t i = 0; i < checker.nodes.count; i++) {
    hide_member(json, checker.nodes.items[i], "skin");
  }
  for (int64_t i = 0; i < checker.meshes.count; i++) {
    checker.triangle_counts[i] = 0;
    for (ch_span items = find_items(checker.meshes.items[i], "primitives");
         items.begin < items.end;) {
      ch_span primitive = consume_until(&items, ',');
      checker.triangle_counts[i] += count_triangles(&checker, primitive);
      hide_member(json, primitive, "material");
      hide_member(json, primitive, "targets");
    }
  }
  int64_t scene = ch_max(ch_parse_count(find_member(root, "scene")), 0);
  if (ch_require_in_file(call, reader, scene < scenes.count, "the file has no scene %" PRId64,
                         scene)) {
    check_nodes(call, &checker, find_items(scenes.items[scene], "nodes"), 0);
  }
  return checker.summary;
}
