/* A stand-in for libtorque. Its queue is the file $QUEUE, with one job on each line:
 * the id, then name=value or name.resource=value, with tabs between them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct attrl { struct attrl *next; char *name, *resource, *value; int op; };
struct batch_status { struct batch_status *next; char *name; struct attrl *attribs; char *text; };
enum { GE = 6, UNKNOWN_JOB = 15001, MOST = 1000 };

int pbs_errno;

char *pbs_strerror(int code) { return code == UNKNOWN_JOB ? "Unknown Job Id Error" : "refused"; }

/* The first listed server is down, and only an empty name tries the second. */
int pbs_connect(char *server) { return *server || access(getenv("QUEUE"), R_OK) ? -111 : 1; }

static int is_named(struct attrl *names, char *name) {
  for (; names; names = names->next)
    if (!strcmp(names->name, name)) return 1;
  return 0;
}

static struct batch_status *parse(char *line, struct attrl *names, struct attrl *criterion) {
  struct batch_status *job = calloc(1, sizeof *job);
  int matches = !criterion;
  job->name = strtok(line, "\t\n");
  for (char *field; (field = strtok(NULL, "\t\n"));) {
    struct attrl *entry = calloc(1, sizeof *entry);
    entry->value = field;
    entry->resource = strsep(&entry->value, "=");
    entry->name = strsep(&entry->resource, ".");
    if (criterion && criterion->op == GE && !strcmp(criterion->name, entry->name))
      matches = atol(entry->value) >= atol(criterion->value);
    if (!names || is_named(names, entry->name)) {
      entry->next = job->attribs;
      job->attribs = entry;
    }
  }
  return matches ? job : NULL;
}

static struct batch_status *find(char *id, struct attrl *names, struct attrl *criterion, int parents) {
  struct batch_status *first = NULL, **last = &first, *job;
  FILE *queue = fopen(getenv("QUEUE"), "r");
  size_t size;
  for (char *line = NULL; getline(&line, &size, queue) > 0; line = NULL)
    if ((job = parse(line, names, criterion)) && (!*id || !strcmp(id, job->name)) &&
        !strstr(job->name, "[]") == !parents) {
      *last = job;
      last = &job->next;
    }
  fclose(queue);
  return first;
}

struct batch_status *pbs_statjob(int connection, char *id, struct attrl *names, char *extend) {
  if (!strcmp(id, "666.head")) abort();
  if (!strcmp(id, "999.head")) sleep(600);
  struct batch_status *found = find(id, names, NULL, extend && *extend);
  pbs_errno = *id && !found ? UNKNOWN_JOB : 0;
  return found;
}

struct batch_status *pbs_selstat(int connection, struct attrl *criterion, char *extend) {
  return find("", NULL, criterion, !strcmp(extend, "summarize_arrays"));
}

char **pbs_selectjob(int connection, struct attrl *criterion, char *extend) {
  char **ids = calloc(MOST, sizeof *ids), **next = ids;
  for (struct batch_status *job = find("", NULL, criterion, 0); job; job = job->next)
    *next++ = job->name;
  return *ids ? ids : NULL;
}
