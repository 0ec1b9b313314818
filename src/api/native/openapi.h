/* The OpenAPI document, which the build assembles from the files in openapi/. */
#pragma once

extern const char openapi_document[];
