/* Every HTTP route. The first row that matches is taken, and a path may end in one more slash.
 *
 * ROUTE names a `struct handler` from routes/, and TASK a `struct task_format` from api/tasks/, as
 * TOKENIZER_TASK does for one that runs no model. The other arguments are a `struct route`'s.
 * route_table.c includes this file twice: to declare those names, and to make the table. Each row
 * has its entry in api/openapi.json. */

/* The Open Inference Protocol, with Triton's extensions */
ROUTE(infer_handler, "POST", "/v2/models/*/infer")
ROUTE(model_ready_handler, GET, "/v2/models/*/ready")
ROUTE(model_config_handler, GET, "/v2/models/*/config")
ROUTE(model_task_handler, GET, "/v2/models/*/task")
ROUTE(model_stats_handler, GET, "/v2/models/*/stats")
ROUTE(model_stats_handler, GET, "/v2/models/stats")
ROUTE(model_metadata_handler, GET, "/v2/models/*")
ROUTE(server_metadata_handler, GET, "/v2")
ROUTE(index_handler, "POST", "/v2/repository/index")
ROUTE(load_handler, "POST", "/v2/repository/models/*/load", .access = ACCESS_MANAGERS)
ROUTE(unload_handler, "POST", "/v2/repository/models/*/unload", .access = ACCESS_MANAGERS)

/* Health and metrics */
ROUTE(live_handler, GET, "/v2/health/live", .access = ACCESS_ANYONE, .is_probe = true)
ROUTE(ready_handler, GET, "/v2/health/ready", .access = ACCESS_ANYONE, .is_probe = true)
ROUTE(ping_handler, GET, "/ping", .access = ACCESS_ANYONE, .is_probe = true)
ROUTE(ping_handler, GET, "/health", .access = ACCESS_ANYONE, .is_probe = true)
ROUTE(metrics_handler, GET, "/metrics", .is_probe = true)

/* The v1 protocol, and OpenAI's list of models */
ROUTE(predict_handler, "POST", "/v1/models/*:predict")
ROUTE(v1_model_handler, GET, "/v1/models/*")
ROUTE(model_names_handler, GET, "/v1/models")

/* Images and text */
TASK(predictions_format, "POST, PUT", "/predictions/*", .has_bare_version = true)
TASK(embeddings_format, "POST", "/v1/embeddings")
TASK(cohere_rerank_format, "POST", "/v1/rerank")
TASK(cohere_rerank_format, "POST", "/v2/rerank")

/* text-embeddings-inference */
TASK(embed_format, "POST", "/embed")
TASK(embed_all_format, "POST", "/embed_all")
TASK(embed_sparse_format, "POST", "/embed_sparse")
TASK(embeddings_format, "POST", "/embeddings")
TASK(classify_format, "POST", "/predict")
TASK(rerank_format, "POST", "/rerank")
TASK(similarity_format, "POST", "/similarity")
TOKENIZER_TASK(tokenize_format, "POST", "/tokenize")
TOKENIZER_TASK(decode_format, "POST", "/decode")
TASK(own_task_format, "POST", "", .own_method = "POST")
ROUTE(info_handler, GET, "/info")

/* SageMaker, and Vertex AI under the path that it names */
ROUTE(invocation_handler, "POST", "/invocations")

/* TorchServe's management API */
ROUTE(register_handler, "POST", "/models", .own_method = "POST", .access = ACCESS_MANAGERS)
ROUTE(list_models_handler, GET ", POST", "/models")
ROUTE(set_default_handler, "PUT", "/models/*/set-default", .access = ACCESS_MANAGERS,
      .has_bare_version = true)
ROUTE(scale_handler, "PUT", "/models/*", .own_method = "PUT", .access = ACCESS_MANAGERS,
      .has_bare_version = true)
ROUTE(unregister_handler, "DELETE", "/models/*", .own_method = "DELETE", .access = ACCESS_MANAGERS,
      .has_bare_version = true)
ROUTE(describe_model_handler, GET ", PUT, DELETE", "/models/*", .has_bare_version = true)

/* The files that are built into the program */
ROUTE(openapi_handler, GET, "/openapi.json")
ROUTE(page_script_handler, GET, "/page/script.js", .access = ACCESS_ANYONE)
ROUTE(page_style_handler, GET, "/page/style.css", .access = ACCESS_ANYONE)
ROUTE(root_handler, GET ", POST", "", .access = ACCESS_ANYONE, .is_probe = true)
