// Usage: serve_bytes SAVED_MODEL INPUT OUTPUT:INDEX FILE. Prints an output's floats for one image.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "tensorflow/c/c_api.h"
#define CHECK if (TF_GetCode(status)) return fputs(TF_Message(status), stderr), 1

int main(int argc, char **argv) {
  static char bytes[1 << 24];
  const char *tag = "serve", *name = strtok(argv[3], ":");
  TF_Status *status = TF_NewStatus();
  TF_Graph *graph = TF_NewGraph();
  TF_Session *session = TF_LoadSessionFromSavedModel(TF_NewSessionOptions(), NULL, argv[1], &tag, 1, graph, NULL, status);
  CHECK;
  TF_Output in = {TF_GraphOperationByName(graph, strtok(strdup(argv[2]), ":")), 0};
  TF_Output out = {TF_GraphOperationByName(graph, name), atoi(name + strlen(name) + 1)};
  TF_Tensor *file = TF_AllocateTensor(TF_STRING, (int64_t[]){1}, 1, sizeof(TF_TString)), *answer;
  TF_StringInit(TF_TensorData(file));
  TF_StringCopy(TF_TensorData(file), bytes, fread(bytes, 1, sizeof bytes, fopen(argv[4], "rb")));
  TF_SessionRun(session, NULL, &in, &file, 1, &out, &answer, 1, NULL, 0, NULL, status);
  CHECK;
  for (int n = 0; n < TF_TensorElementCount(answer); n++) printf("%f\n", ((float *)TF_TensorData(answer))[n]);
}
