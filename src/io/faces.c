// Collects the polygons of a file and triangulates them: as a fan if convex, else by ear clipping.
#include "src/io/mesh.h"

// Ear clipping takes quadratic time.
enum { MAX_CONCAVE_CORNERS = 4096 };

static bool reserve_indices(ch_call *call, ch_index_list *list, int64_t added_count) {
  if (list->count + added_count <= list->capacity) return ch_is_ok(call);
  int64_t capacity = ch_max(2 * list->capacity, list->count + added_count + 64);
  cuhash_storage *storage = ch_create_storage(call, call->context->host, capacity, sizeof(int32_t));
  if (!storage) return false;
  if (list->count) memcpy(storage->data, list->indices, (size_t)list->count * sizeof(int32_t));
  ch_release_storage(list->storage);
  *list = (ch_index_list){storage, storage->data, list->count, capacity};
  return true;
}

void ch_add_corner(ch_call *call, ch_face_builder *builder, double index) {
  int64_t vertex_count = builder->vertices.shape[0];
  if (ch_require_in_file(call, builder->reader,
                         index >= 0 && index < (double)vertex_count && index == (int32_t)index,
                         "face %" PRId64 " has the vertex index %.15g, but the %" PRId64
                         " vertices are numbered from %d",
                         builder->polygon_count + 1, index + builder->first_index, vertex_count,
                         builder->first_index) &&
      reserve_indices(call, &builder->corners, 1)) {
    builder->corners.indices[builder->corners.count++] = (int32_t)index;
  }
}

static void add_triangle(ch_face_builder *builder, int64_t a, int64_t b, int64_t c) {
  int32_t *triangle = builder->triangles.indices + builder->triangles.count;
  triangle[0] = builder->corners.indices[a];
  triangle[1] = builder->corners.indices[b];
  triangle[2] = builder->corners.indices[c];
  builder->triangles.count += 3;
}

// ---- Projection

// The axes of the coordinate plane on which a polygon is largest, ordered so that it is
// anticlockwise.
typedef struct projection {
  int u_axis, v_axis;
} projection;

typedef struct plane_point {
  double u, v;
} plane_point;

// Relative to the first corner, which keeps the products of map coordinates precise.
static double get_coordinate(const ch_face_builder *builder, int64_t corner, int axis) {
  ch_elements values = ch_get_elements(&builder->vertices);
  return ch_get_element_f64(values, 3 * (int64_t)builder->corners.indices[corner] + axis) -
         ch_get_element_f64(values, 3 * (int64_t)builder->corners.indices[0] + axis);
}

static plane_point project_corner(const ch_face_builder *builder, projection plane,
                                  int64_t corner) {
  return (plane_point){get_coordinate(builder, corner, plane.u_axis),
                       get_coordinate(builder, corner, plane.v_axis)};
}

// Twice the area of the triangle, positive if it is anticlockwise.
static double compute_area(plane_point a, plane_point b, plane_point c) {
  return (b.u - a.u) * (c.v - a.v) - (b.v - a.v) * (c.u - a.u);
}

static projection choose_projection(const ch_face_builder *builder) {
  projection best = {0, 1};
  double max_area = 0;
  for (int axis = 0; axis < 3; axis++) {
    projection plane = {axis, (axis + 1) % 3};
    double area = 0;
    for (int64_t i = 2; i < builder->corners.count; i++) {
      area += compute_area((plane_point){}, project_corner(builder, plane, i - 1),
                           project_corner(builder, plane, i));
    }
    if (fabs(area) <= max_area) continue;
    max_area = fabs(area);
    best = area > 0 ? plane : (projection){plane.v_axis, plane.u_axis};
  }
  return best;
}

// A fan covers the polygon exactly if all its triangles are anticlockwise, as in a convex one.
static bool is_fan_valid(const ch_face_builder *builder, projection plane) {
  for (int64_t i = 2; i < builder->corners.count; i++) {
    if (compute_area((plane_point){}, project_corner(builder, plane, i - 1),
                     project_corner(builder, plane, i)) < 0) {
      return false;
    }
  }
  return true;
}

// ---- Ear clipping

typedef struct ring_node {
  plane_point point;
  int previous, next;
  bool is_ear;
} ring_node;

static bool is_same_point(plane_point a, plane_point b) { return a.u == b.u && a.v == b.v; }

// A corner that repeats a position, as the bridge to a hole does, does not block an ear.
static bool is_ear(const ring_node *ring, int index) {
  const ring_node *node = ring + index;
  plane_point a = ring[node->previous].point, b = node->point, c = ring[node->next].point;
  if (is_same_point(a, b) || is_same_point(b, c) || is_same_point(c, a)) return true;
  if (compute_area(a, b, c) <= 0) return false;
  for (int i = ring[node->next].next; i != node->previous; i = ring[i].next) {
    plane_point p = ring[i].point;
    if (compute_area(a, b, p) >= 0 && compute_area(b, c, p) >= 0 && compute_area(c, a, p) >= 0 &&
        !is_same_point(p, a) && !is_same_point(p, b) && !is_same_point(p, c)) {
      return false;
    }
  }
  return true;
}

// A polygon that intersects itself may have no ear, and then loses its flattest corner.
static int find_ear(const ring_node *ring, int first, int node_count) {
  int flattest = first;
  double min_area = INFINITY;
  for (int i = first; node_count > 0; node_count--, i = ring[i].next) {
    if (ring[i].is_ear) return i;
    double area =
        fabs(compute_area(ring[ring[i].previous].point, ring[i].point, ring[ring[i].next].point));
    if (area < min_area) {
      min_area = area;
      flattest = i;
    }
  }
  return flattest;
}

static void clip_ears(ch_call *call, ch_face_builder *builder, projection plane) {
  if (!ch_require_in_file(call, builder->reader, builder->corners.count <= MAX_CONCAVE_CORNERS,
                          "face %" PRId64 " is concave and has %" PRId64 " corners, more than %d",
                          builder->polygon_count + 1, builder->corners.count,
                          MAX_CONCAVE_CORNERS)) {
    return;
  }
  int count = (int)builder->corners.count;
  const cuhash_storage *scratch_mark = call->scratch;
  ring_node *ring = ch_allocate_host_scratch(call, count, sizeof *ring);
  if (!ring) return;
  for (int i = 0; i < count; i++) {
    ring[i] =
        (ring_node){project_corner(builder, plane, i), (i + count - 1) % count, (i + 1) % count};
  }
  for (int i = 0; i < count; i++) ring[i].is_ear = is_ear(ring, i);
  for (int index = 0; count >= 3; count--) {
    int ear = find_ear(ring, index, count), previous = ring[ear].previous;
    index = ring[ear].next;
    add_triangle(builder, previous, ear, index);
    ring[previous].next = index;
    ring[index].previous = previous;
    if (count <= 4) continue;
    ring[previous].is_ear = is_ear(ring, previous);
    ring[index].is_ear = is_ear(ring, index);
  }
  ch_rewind_scratch(call, scratch_mark);
}

// ---- The interface

void ch_finish_polygon(ch_call *call, ch_face_builder *builder) {
  int64_t count = builder->corners.count;
  if (count >= 3 && reserve_indices(call, &builder->triangles, 3 * (count - 2))) {
    projection plane = count > 3 ? choose_projection(builder) : (projection){};
    if (count == 3 || is_fan_valid(builder, plane)) {
      for (int64_t i = 2; i < count; i++) add_triangle(builder, 0, i - 1, i);
    } else {
      clip_ears(call, builder, plane);
    }
  }
  builder->corners.count = 0;
  builder->polygon_count++;
}

cuhash_array ch_read_triangles(ch_call *call, cuhash_reader *reader, const cuhash_array *vertices,
                               int base) {
  int64_t row = ch_find_non_finite_row(vertices);
  if (!ch_require_in_file(call, reader, row < 0, "vertex %" PRId64 " is not finite", row + 1)) {
    return (cuhash_array){};
  }
  ch_face_builder builder = {reader, *vertices};
  reader->read_faces(call, reader, &builder);
  cuhash_array faces = ch_allocate_host_temporary(
      call, ch_make_matrix_shape(CUHASH_I32, builder.triangles.count / 3, 3));
  for (int64_t i = 0; faces.data && i < builder.triangles.count; i++) {
    ((int32_t *)faces.data)[i] = builder.triangles.indices[i] + base;
  }
  ch_release_storage(builder.corners.storage);
  ch_release_storage(builder.triangles.storage);
  return faces;
}
