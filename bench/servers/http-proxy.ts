// http-proxy as a team would run it, with connections to the upstream kept alive.
import { Agent, createServer } from 'node:http';
import httpProxy from 'http-proxy';
import { listen } from './listen.js';

const proxy = httpProxy.createProxyServer({ target: process.argv[2], agent: new Agent({ keepAlive: true }) });

listen(createServer((request, response) => proxy.web(request, response, {}, () => response.destroy())));
